"""`make chaos`: plays rounds until enough faults have taken effect, or one round fails."""

import random
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatch
from functools import partial
from itertools import count, islice

import click

from tests.chaos.rounds import Options, Outcome, play
from tests.chaos.storm import KINDS
from tests.support.shell import hide_settings

_SHOWN = 15


def _matching(patterns: str) -> set[str]:
    found = set()
    for pattern in filter(None, patterns.split(",")):
        if not (kinds := {kind for kind in KINDS if fnmatch(kind, pattern)}):
            raise click.UsageError(f"no kind of fault is like {pattern}; choose from {', '.join(KINDS)}")
        found |= kinds
    return found


@click.command(context_settings={"show_default": True})
@click.option(
    "--faults", default=500, type=click.IntRange(1), help="Stop after the round that reaches this many."
)
@click.option("--seed", type=int, help="Of the first round; each next round adds 1.  [default: random]")
@click.option("--kafka", default=Options.kafka, type=click.Choice(["builtin", "apache"]))
@click.option("--redis", default=Options.redis, type=click.Choice(["standalone", "sentinel"]))
@click.option("--kinds", default="*", help="Patterns, separated by commas, such as worker-*,redis-rollback.")
@click.option("--skip", default="", help="Kinds to leave out, in the same form.")
@click.option(
    "--seconds", default=Options.seconds, type=click.IntRange(5, 300), help="Of faults in each round."
)
@click.option("--jobs", default=1, type=click.IntRange(1, 32), help="Rounds at once; each needs a core.")
@click.option("--no-decisions", is_flag=True, help="Send records through Kafka only.")
def main(faults, seed, kafka, redis, kinds, skip, seconds, jobs, no_decisions) -> None:
    """Inject seeded faults under traffic on private servers, and compare the results with a recount."""
    hide_settings()
    options = Options(kafka, redis, tuple(_matching(kinds) - _matching(skip)), seconds, not no_decisions)
    seeds = count(random.randrange(10**6) if seed is None else seed)
    began, played, failed = time.monotonic(), [], []
    with ProcessPoolExecutor(jobs) as pool:
        each = map if jobs == 1 else pool.map
        while not failed and sum(len(outcome.faults) for outcome in played) < faults:
            for outcome in each(partial(play, options=options), islice(seeds, jobs)):
                print(_line(outcome, time.monotonic() - began), flush=True)
                played.append(outcome)
            failed = [outcome for outcome in played if outcome.problems]
    _summarise(played, options, time.monotonic() - began)
    same = f"--faults 1 --kafka {kafka} --redis {redis} --kinds '{kinds}' --skip '{skip}' --seconds {seconds}"
    same += " --no-decisions" * no_decisions
    for outcome in failed:
        _explain(outcome)
        print(f'Seed {outcome.seed} FAILED. Again: make chaos ARGS="--seed {outcome.seed} {same}"')
    sys.exit(1 if failed else 0)


def _line(outcome: Outcome, elapsed_s: float) -> str:
    return (
        f"{elapsed_s:5.0f}s seed {outcome.seed}: {len(outcome.faults)} faults, {outcome.records} records"
        f" ({outcome.done_under_faults} done under faults), {outcome.decisions} decisions,"
        f" {outcome.hits} hits: {'FAILED' if outcome.problems else 'exact'}"
    )


def _summarise(played: list[Outcome], options: Options, elapsed_s: float) -> None:
    counts = Counter((fault.kind, fault.target.partition("-")[0]) for each in played for fault in each.faults)
    print("\nFaults that took effect:")
    for kind in filter(options.kinds.__contains__, KINDS):
        targets = {target: n for (its, target), n in sorted(counts.items()) if its == kind}
        where = ", ".join(f"{target} {n}" for target, n in targets.items())
        print(f"  {kind:22} {sum(targets.values()):6}  {where}")
    print(f"{counts.total()} faults in {elapsed_s:.0f} s, {counts.total() / elapsed_s:.1f} a second")


def _explain(outcome: Outcome) -> None:
    directory = outcome.directory
    (directory / "faults.txt").write_text("".join(f"{fault}\n" for fault in outcome.faults))
    (directory / "problems.txt").write_text("".join(f"{problem}\n" for problem in outcome.problems))
    print(f"\nThe faults of seed {outcome.seed}, with {outcome.settings}:", *outcome.faults, sep="\n")
    for name, log in outcome.logs.items():
        print(f"\nThe end of {name}'s log:", *log.splitlines()[-5:], sep="\n")
    print(f"\nThe first of {len(outcome.problems)} problems:", *outcome.problems[:_SHOWN], sep="\n")
    print(f"\nAll of the faults, problems and logs are in {directory}", flush=True)


if __name__ == "__main__":
    main(prog_name="make chaos")
