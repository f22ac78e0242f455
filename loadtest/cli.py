"""The load test's command line."""

import hashlib
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from loadtest import chart, report, scenarios
from loadtest.baselines import flink, postgres, sql
from loadtest.results import Result, add_result, read_results
from loadtest.scenarios import Run
from loadtest.servers import ServerSource
from loadtest.stream import StreamTest
from loadtest.workload import Workload
from speculapro.base.errors import UsageError, UserError
from speculapro.base.settings import KNOWN_NAMES, from_mapping
from speculapro.cli import options as shared
from speculapro.cli.output import note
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
    flink_parallelism: int

    def measure(self, name: str, standard: Run) -> Result:
        if name in scenarios.STREAM:
            run = scenarios.STREAM[name](standard)
            with self.servers.open(run.settings) as servers:
                return StreamTest(run, servers, self.out / "logs").measure(reload=self.reload)
        features = [feature for feature in standard.features if sql.can_express(feature)]
        if not features:
            raise UsageError(f"{name}: the rules have no feature that plain SQL computes; leave it out")
        directory = self.scratch / f"{name}-baseline"
        directory.mkdir()
        workload, records = standard.workload, standard.records
        if name == "postgres":
            return postgres.run(workload, features, max(records // POSTGRES_SHARE, 1), directory)
        return flink.run(workload, features, records, directory, self.flink_python, self.flink_parallelism)


@click.command(epilog="Scenarios: " + ", ".join(scenarios.NAMES))
@click.argument("names", nargs=-1, type=click.Choice(scenarios.NAMES), metavar="[SCENARIO]...")
@_number("--customers", 10_000, 1_000_000, "Each makes one payment a day.")
@_number("--history-days", 180, 1_800, "Loaded before anything is timed.")
@_number("--records", 100_000, 10_000_000, "In a backlog.")
@_number("--workers", 2, 64, "Stream workers, and Flink's parallelism.")
@_number("--rate", 3_000, 1_000_000, "Records a second, for latency and soak.")
@_number("--seconds", 20, 3_600, "Of the latency scenario.")
@_number("--soak-seconds", 1_200, 86_400, "Of the soak.")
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
    flink_python = given["flink_python"] or (flink.install() if "flink" in chosen else "")
    if "flink" in chosen:
        flink.find_version(flink_python)
    correct = True
    with ExitStack() as exits, _one_line_failures():
        scratch = Path(
            exits.enter_context(tempfile.TemporaryDirectory(dir=out, prefix="servers-"))
        ).absolute()
        servers = ServerSource(scratch, env_file, exits)
        bench = _Bench(scratch, out.absolute(), servers, reload, flink_python, run.workers)
        for name in chosen:
            note(f"{name}: running")
            result = bench.measure(name, run)
            result.basis = _basis(run, env_file)
            add_result(path, name, result)
            for line in (f"{name}: {result.per_second:,.0f} txn/s", *report.problems(name, result)):
                note(line)
            correct &= result.correct
    results = read_results(path)
    report.print_report(results)
    chart.draw(results, out / "chart.png")
    note(f"Wrote {path} and {out / 'chart.png'}")
    if not correct:
        raise UserError("a check failed, so the figures mean nothing; see above")


def _standard_run(rule_paths: Sequence[str], assignments: Sequence[str], **given: Any) -> Run:
    settings = {name: value for name, _, value in (each.partition("=") for each in assignments)}
    if unknown := [name for name in settings if name not in KNOWN_NAMES]:
        raise UsageError(f"--set: {unknown[0]} is not a setting; write, say, SP_STREAM_BATCH_MAX=5000")
    if any(name.startswith(("SP_DB_", "SP_REDIS_", "SP_KAFKA_BROKERS")) for name in settings):
        raise UsageError("--set cannot choose servers; put them in a file and pass --env-file")
    from_mapping(settings)
    return Run(
        workload=Workload(**{name: given[name] for name in ("seed", "customers", "history_days")}),
        rules=load_rules(rule_paths or [scenarios.STANDARD_RULES]),
        settings=settings,
        **{name: given[name] for name in ("workers", "records", "rate", "seconds", "soak_seconds")},
    )


def _basis(run: Run, env_file: Path | None) -> str:
    rules = [rule.canonical for rule in run.rules]
    inputs = (run.workload, rules, run.records, run.workers, run.settings, env_file)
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
