"""One round: fresh servers and workers, traffic under faults, a calm in which to catch up, and the check."""

import random
import shutil
import tempfile
import traceback
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from tests.chaos import servers
from tests.chaos.bank import Bank
from tests.chaos.check import check
from tests.chaos.member import Member
from tests.chaos.storm import KINDS, Fault, Storm
from tests.faults import traffic
from tests.support.pipeline import drain
from tests.support.stack import StackUnderTest

_WORKSPACES = 2


@dataclass(frozen=True)
class Options:
    kafka: str = "builtin"
    redis: str = "standalone"
    kinds: tuple[str, ...] = tuple(KINDS)
    seconds: int = 60
    decisions: bool = True
    patience_s: float = 90  # for each role to catch up, and for a decision's full answer


@dataclass
class Outcome:
    seed: int
    directory: Path
    settings: dict[str, str]
    faults: list[Fault] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    logs: dict[str, str] = field(default_factory=dict)
    records: int = 0
    hits: int = 0
    decisions: int = 0
    done_under_faults: int = 0  # records that the stream had committed when the faults ended


def play(seed: int, options: Options) -> Outcome:
    """A round that fails leaves its directory, with the workers' logs."""
    directory = Path(tempfile.mkdtemp(prefix=f"speculapro-chaos-{seed}-"))
    rng = random.Random(seed)
    settings = {
        "SP_STREAM_BATCH_MAX": str(rng.choice([20, 50, 200])),
        "SP_STREAM_ORDER_WAIT": "1s",
        "SP_DECISION_DEADLINE": "1s",
    } | rng.choice([{}, {"SP_STREAM_SETTLE": "0s"}])
    roles = ["stream"] * rng.choice([2, 3, 3]) + ["persist", "persist", "api"]
    outcome, members = Outcome(seed, directory, settings), []
    with ExitStack() as cleanup:
        stack = cleanup.enter_context(StackUnderTest(directory))
        servers.start(stack, options.kafka, options.redis)
        for number, role in enumerate(roles):
            members.append(cleanup.enter_context(closing(Member(stack, role, number, settings))))
        try:
            banks = [Bank(stack, rng.getrandbits(32), options.seconds) for _ in range(_WORKSPACES)]
            _warm_up(stack, members, banks, options)
            _weather(stack, members, banks, options, outcome)
            _judge(stack, banks, options, outcome)
        except Exception:
            outcome.problems.append(f"the round did not finish:\n{traceback.format_exc(limit=-3)}")
        outcome.logs = {member.name: member.supervisor.log() for member in members}
    # A worker that dies of its own accord is replaced too, and the results would not show it.
    for name, log in outcome.logs.items():
        outcome.problems += [f"{name}: {line}" for line in log.splitlines() if _is_crash(line)][:1]
    if not outcome.faults:
        outcome.problems.append("no fault took effect")
    if not outcome.problems:
        outcome.logs.clear()
        shutil.rmtree(directory)
    return outcome


def _is_crash(line: str) -> bool:
    return "worker crashed" in line or "Fatal Python error" in line


def _warm_up(stack, members: list[Member], banks: list[Bank], options: Options) -> None:
    """No rollback may reach back before a workspace's first commit: that needs a rebuild."""
    for member in members:
        member.supervisor.wait_until_ready()
    for bank in banks:
        bank.send_next(1)
    drain(stack, "stream", options.patience_s)


def _weather(stack, members: list[Member], banks: list[Bank], options: Options, outcome: Outcome) -> None:
    storm = Storm(stack, members, outcome.seed, options.kinds)
    outcome.faults = storm.faults
    jobs = [*storm.lanes(), partial(storm.watch_progress, lambda: sum(len(bank.sent) for bank in banks))]
    for bank in banks:
        jobs.append(partial(bank.keep_sending, storm.over))
        if options.decisions:
            jobs.append(partial(bank.keep_deciding, members[-1], storm.over, options.patience_s))
    with ThreadPoolExecutor(len(jobs)) as pool:
        try:
            running = [pool.submit(job) for job in jobs]
            wait(running, options.seconds, FIRST_EXCEPTION)
        finally:
            storm.over.set()
    for job in running:
        job.result()
    outcome.done_under_faults = sum(servers.progress(stack)["stream"])


def _judge(stack, banks: list[Bank], options: Options, outcome: Outcome) -> None:
    drain(stack, "stream", options.patience_s)
    for bank in banks:
        bank.send(traffic.probes())
    for role in ("stream", "persist"):
        drain(stack, role, options.patience_s)
    for bank in banks:
        verdict = check(stack, bank.name, bank.sent, bank.answers)
        outcome.problems += [f"{bank.name}: {each}" for each in verdict.differences]
        outcome.records += verdict.records
        outcome.hits += verdict.hits
        outcome.decisions += len(bank.answers)
