"""Prints what a backtest finds. Apart from its options, so that --help stays quick."""

import gc
import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path

import click
from rich.console import Console

from speculapro.backtest import sources, summary
from speculapro.backtest.findings import FoundHit
from speculapro.backtest.request import Base, Request, base_of, prepare
from speculapro.backtest.run import Backtest
from speculapro.base import settings
from speculapro.base.errors import Invalid
from speculapro.cli.intake import TerminalIntake
from speculapro.cli.options import naming_failed_servers
from speculapro.cli.output import Printer, note, print_rows, safe_text
from speculapro.cli.spelling import for_terminal


@naming_failed_servers()
def backtest(request: Request, output_format: str, env_file: Path | None) -> None:
    request.check(env_file)
    gc.set_threshold(50_000, 20, 100)  # rows are many objects and hardly any cycles
    db_url = settings.load(env_file).db_url if request.workspace_name else ""
    base = base_of(request, db_url)
    if not request.files:
        prepared = _prepared(request, base, output_format)
        progress = Console(stderr=True).status(_Progress(prepared))
        sources.run_on_stored(db_url, prepared, nullcontext() if prepared.on_hit else progress)
        return _conclude(request, prepared, f"workspace {request.workspace_name}", [])
    with TerminalIntake(request.files, request.mapping, request.rejects) as intake:
        rows = sources.read_files(request, base, intake)
        if request.dry_run:
            intake.dry_run(rows, base.setup.workspace, output_format)
            return intake.raise_if_rejected()
        prepared = _prepared(request, base, output_format)
        sources.run_on_files(request, prepared, intake, rows)
    left_out = (
        (intake.rejected, "Rows left out because they could not be read"),
        (intake.repeated, "Records counted once because they came again"),
    )
    source = ", ".join("standard input" if str(path) == "-" else path.name for path in request.files)
    _conclude(request, prepared, source, [f"{text}: {count:,}." for count, text in left_out if count])
    intake.raise_if_rejected()


def _prepared(request: Request, base: Base, output_format: str) -> Backtest:
    prepared = prepare(request, base)
    if output_format != "table":
        prepared.on_hit = Printer(FoundHit, output_format).add
    return prepared


class _Progress:
    def __init__(self, prepared: Backtest) -> None:
        self._prepared = prepared

    def __rich__(self) -> str:
        return f"evaluated {self._prepared.findings.transactions:,} transactions"


def _conclude(request: Request, prepared: Backtest, source: str, cautions: list[str]) -> None:
    sys.stdout.flush()
    with redirect_stdout(sys.stderr if prepared.on_hit else sys.stdout):
        _print_summary(prepared)
    cautions = [*cautions, *map(for_terminal, summary.cautions(prepared))]
    for caution in cautions:
        note(caution)
    if request.report:
        from speculapro.backtest.report.page import render

        try:
            request.report.write_text(render(prepared, source, cautions), encoding="utf-8", errors="replace")
        except OSError as error:
            raise Invalid(f"{request.report}: {error.strerror}") from None
        note(f"wrote {request.report}")


def _print_summary(prepared: Backtest) -> None:
    findings, labels = prepared.findings, prepared.labels
    heading = f"{findings.transactions:,} transactions"
    if prepared.span:
        heading += " from {} to {}".format(*map(findings.day_of, prepared.span))
    if labels:
        heading += f"; {len(labels.bad):,} {labels.unit}s labelled as bad"
    click.echo(f"{heading}\n")
    lines = summary.rule_lines(prepared)
    _print_lines("rule", [*lines, summary.total_line(prepared)] if len(lines) > 1 else lines)
    for sweep in prepared.sweeps:
        click.echo(f"\nSweep of {safe_text(sweep.name)}")
        _print_lines("value", summary.sweep_lines(prepared, sweep))


def _print_lines(heading: str, lines: list[summary.Line]) -> None:
    rows: list[dict[str, object]] = []
    for line in lines:
        name = f"{line.name} (now)" if line.is_current else line.name
        rows.append({heading: name, "hits": line.hits, "alerts": line.alerts, "errors": line.errors})
        if score := line.score:
            shares = {"precision": summary.percent(score.precision), "recall": summary.percent(score.recall)}
            rows[-1] |= {"flagged": score.flagged, "caught": score.caught, **shares}
    print_rows(rows, list(rows[0]), "table")
