"""The load test's command line."""

import hashlib
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click

from loadtest import ceiling, chart, releases, report, scenarios
from loadtest.baselines import flink, postgres, sql
from loadtest.baselines.environments import install
from loadtest.results import Result, add_result, middle_of, read_results
from loadtest.scenarios import Run
from loadtest.servers import ServerSource
from loadtest.stream import StreamTest
from loadtest.workload import Workload
from speculapro.base.errors import UsageError, UserError
from speculapro.base.settings import KNOWN_NAMES, from_mapping
from speculapro.cli import options as shared
from speculapro.cli.output import note
from speculapro.operations.migrate import PARTITIONS
from speculapro.rules.files import load_rules

POSTGRES_SHARE = 10  # it is timed on a tenth as many records, being that much slower


def _number(name: str, default: int, most: int, text: str) -> Callable[[shared.Body], shared.Body]:
    return click.option(
        name, type=click.IntRange(1, most), default=default, show_default=True, metavar="N", help=text
    )


@dataclass(frozen=True)
class _Bench:
    """Where scenarios run."""

    scratch: Path
    out: Path
    servers: ServerSource
    reload: bool
    flink_python: str
    p99_ms: int
    release: Path | None  # the bin folder of the one to compare with

    def measure(self, name: str, standard: Run) -> Result:
        if self.release and "@" in name:
            run = scenarios.STREAM[name.partition("@")[0]](standard)
            return releases.measure(self.release, run, self.scratch)
        if name in scenarios.STREAM:
            return self._stream(scenarios.STREAM[name](standard))
        if name == scenarios.CEILING:
            return ceiling.highest_rate(
                lambda rate: self._stream(replace(standard, paced=True, rate=rate)),
                standard.rate,
                self.p99_ms,
            )
        with tempfile.TemporaryDirectory(dir=self.scratch) as directory:
            return self._baseline(name, standard, Path(directory))

    def _stream(self, run: Run) -> Result:
        # The release's broker is new each time, and one that Java has compiled by now would flatter us.
        with self.servers.open(
            run.settings, new_broker=bool(self.release), partitions=run.partitions
        ) as servers:
            return StreamTest(run, servers, self.out / "logs").measure(reload=self.reload)

    def _baseline(self, name: str, standard: Run, directory: Path) -> Result:
        features = [feature for feature in standard.features if sql.can_express(feature)]
        if not features:
            raise UsageError(f"{name}: the rules have no feature that plain SQL computes; leave it out")
        workload, records = standard.workload, standard.records
        if name == "postgres":
            return postgres.run(workload, features, max(records // POSTGRES_SHARE, 1), directory)
        return flink.run(workload, features, records, directory, self.flink_python, standard.workers)


@click.command(epilog="Scenarios: " + ", ".join(scenarios.NAMES))
@click.argument("names", nargs=-1, type=click.Choice(scenarios.NAMES), metavar="[SCENARIO]...")
@_number("--customers", 10_000, 1_000_000, "Each makes one payment a day.")
@_number("--history-days", 180, 1_800, "Loaded before anything is timed.")
@_number("--records", 100_000, 10_000_000, "In a backlog.")
@_number("--workers", 2, 64, "Stream workers, and Flink's parallelism.")
@_number("--partitions", PARTITIONS, 1_024, "Of the topic.")
@_number("--rate", 3_000, 1_000_000, "Records a second, for latency and soak.")
@_number("--seconds", 20, 3_600, "Of the latency scenario.")
@_number("--soak-seconds", 1_200, 86_400, "Of the soak.")
@_number("--linger-ms", scenarios.USUAL_LINGER_MS, 10_000, "How long the paced sender gathers records.")
@_number("--p99-ms", 1_000, 60_000, "The latency that the ceiling must hold.")
@_number("--rounds", 1, 100, "Run the scenarios in turn this often, and give medians.")
@click.option("--against", metavar="COMMIT", help="Also run an earlier release, and give ratios.")
@_number("--seed", 1, 2**32 - 1, "Of the workload.")
@click.option("--rules", "rule_paths", multiple=True, metavar="PATH", help="Your own rule files or folders.")
@click.option(
    "--env-file", type=click.Path(dir_okay=False, path_type=Path), help="Use the servers in this file."
)
@click.option(
    "--set", "assignments", multiple=True, metavar="NAME=VALUE", help="An SP_* setting for the workers."
)
@click.option("--flink-python", metavar="PATH", help="A Python with apache-flink. [default: install one]")
@click.option("--reload", is_flag=True, help="Load the history again, even if it is saved.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="build/loadtest",
    show_default=True,
    help="Where results.json, chart.png and the workers' logs gather.",
)
def command(names: Sequence[str], out: Path, env_file: Path | None, reload: bool, **given: Any) -> None:
    """Measure SpeculaPro on a seeded workload, and check its answers. The default scenario is `standard`."""
    chosen, run, path = scenarios.expand(names or ["standard"]), _standard_run(**given), out / "results.json"
    _make_folder(out / "logs")
    read_results(path)  # a file that cannot be added to is refused before the work, not after it
    if against := given["against"]:
        chosen = _with_release(chosen, run, against, own_setup=bool(env_file or given["rule_paths"]))
    flink_python = given["flink_python"] or (
        install("flink", "Apache Flink", "--flink-python") if "flink" in chosen else ""
    )
    if "flink" in chosen:
        flink.find_version(flink_python)
    release = releases.install(against, with_loadtest=True) if against else None
    rounds: dict[str, list[Result]] = {name: [] for name in chosen}
    with ExitStack() as exits, _one_line_failures():
        scratch = Path(
            exits.enter_context(tempfile.TemporaryDirectory(dir=out, prefix="servers-"))
        ).absolute()
        servers = ServerSource(scratch, env_file, exits)
        bench = _Bench(scratch, out.absolute(), servers, reload, flink_python, given["p99_ms"], release)
        for name in chosen * given["rounds"]:
            note(f"{name}: running")
            result = bench.measure(name, run)
            result.basis = _basis(run, env_file)
            rounds[name].append(result)
            add_result(path, name, middle_of(rounds[name]))
            for line in (f"{name}: {result.per_second:,.0f} txn/s", *report.problems(name, result)):
                note(line)
    results = read_results(path)
    report.print_report(results)
    report.print_comparison({name: results[name] for name in chosen})
    chart.draw(results, out / "chart.png")
    note(f"Wrote {path} and {out / 'chart.png'}")
    if not all(results[name].correct for name in chosen):
        raise UserError("a check failed, so the figures mean nothing; see above")


def _with_release(names: list[str], run: Run, commit: str, *, own_setup: bool) -> list[str]:
    """Each scenario that the release can run is followed by the release's."""
    if own_setup or (run.linger_ms, run.partitions) != (scenarios.USUAL_LINGER_MS, PARTITIONS):
        raise UsageError(
            "--against compares the standard setup; "
            "leave out --rules, --env-file, --linger-ms and --partitions"
        )
    if set(names).isdisjoint(scenarios.IN_EVERY_RELEASE):
        raise UsageError(f"--against needs one of {', '.join(scenarios.IN_EVERY_RELEASE)}")
    short = releases.full_name(commit)[:7]
    theirs = {name: [f"{name}@{short}"] for name in scenarios.IN_EVERY_RELEASE}
    return [each for name in names for each in (name, *theirs.get(name, ()))]


def _standard_run(rule_paths: Sequence[str], assignments: Sequence[str], **given: Any) -> Run:
    settings = {name: value for name, _, value in (each.partition("=") for each in assignments)}
    if unknown := [name for name in settings if name not in KNOWN_NAMES]:
        raise UsageError(f"--set: {unknown[0]} is not a setting; write, say, SP_STREAM_BATCH_MAX=5000")
    if any(name.startswith(("SP_DB_", "SP_REDIS_", "SP_KAFKA_BROKERS")) for name in settings):
        raise UsageError("--set cannot choose servers; put them in a file and pass --env-file")
    if given["partitions"] < given["workers"]:
        raise UsageError("--partitions must be at least --workers, or some workers would sit idle")
    from_mapping(settings)
    return Run(
        workload=Workload(**{name: given[name] for name in ("seed", "customers", "history_days")}),
        rules=load_rules(rule_paths or [scenarios.STANDARD_RULES]),
        settings=settings,
        **{
            name: given[name]
            for name in ("workers", "partitions", "records", "rate", "seconds", "soak_seconds", "linger_ms")
        },
    )


def _basis(run: Run, env_file: Path | None) -> str:
    rules = [rule.canonical for rule in run.rules]
    inputs = (run.workload, rules, run.records, run.workers, run.partitions, run.settings, env_file)
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error.strerror}; give another --out") from None


@contextmanager
def _one_line_failures() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if message := shared.describe_failure(error):
            raise UserError(message) from error
        raise


def main() -> None:
    try:
        command(prog_name="python -m loadtest")
    except UserError as error:
        click.echo(f"error: {error}", err=True)
        sys.exit(error.exit_code)
