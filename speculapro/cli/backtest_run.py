"""Runs a backtest and writes its outputs. Apart from its options, so that --help stays quick."""

import gc
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from functools import partial
from pathlib import Path

from rich.console import Console

from speculapro.backtest import sources, summary
from speculapro.backtest.budget.proposal import propose, rule_files
from speculapro.backtest.cautions import cautions
from speculapro.backtest.request import Base, Request, base_of, prepare
from speculapro.backtest.results import FoundHit, LabelledCase, Proposal, Summary
from speculapro.backtest.run import Backtest
from speculapro.backtest.terms import Terms
from speculapro.base import settings
from speculapro.base.errors import Invalid
from speculapro.cli.backtest_summary import print_proposal, print_summary
from speculapro.cli.intake import TerminalIntake
from speculapro.cli.options import naming_failed_servers
from speculapro.cli.output import Printer, json_line, note, print_rows
from speculapro.cli.spelling import for_terminal


@naming_failed_servers()
def backtest(request: Request, output_format: str, env_file: Path | None) -> None:
    request.check(env_file)
    gc.set_threshold(50_000, 20, 100)  # rows are many objects and hardly any cycles
    db_url = settings.load(env_file).db_url if request.workspace_name else ""
    base = base_of(request, db_url, note)
    if not request.files:
        prepared, terms = _prepared(request, base, output_format)
        proposal = _run(prepared, terms, partial(_run_on_stored, db_url))
        return _conclude(request, prepared, proposal, f"workspace {request.workspace_name}", [])
    with TerminalIntake(request.files, request.mapping, request.rejects) as intake:
        if request.dry_run:
            with sources.reading_files(request, base, intake) as rows:
                intake.dry_run(rows, base.setup.workspace, output_format)
            return intake.raise_if_rejected()
        prepared, terms = _prepared(request, base, output_format)
        with (
            sources.reading_files(request, base, intake) as rows,
            sources.replaying(request, intake, rows) as replay,
        ):
            proposal = _run(prepared, terms, replay)
    left_out = (
        (intake.rejected, "Rows left out because they could not be read"),
        (intake.skipped, "Rows left out by the mapping"),
        (intake.repeated, "Records counted once because they came again"),
    )
    source = ", ".join("standard input" if str(path) == "-" else path.name for path in request.files)
    _conclude(
        request, prepared, proposal, source, [f"{text}: {count:,}." for count, text in left_out if count]
    )
    intake.raise_if_rejected()
    if conflicts := prepared.unmatched.conflicts:
        raise Invalid(f"records in conflict were left out: {conflicts:,}; give each payment an ID of its own")


def _prepared(request: Request, base: Base, output_format: str) -> tuple[Backtest, Terms]:
    prepared, terms = prepare(request, base)
    if output_format != "table":
        prepared.on_hit = Printer(FoundHit, output_format).add
    return prepared, terms


def _run(prepared: Backtest, terms: Terms, replay: sources.Replay) -> Proposal | None:
    replay(prepared)
    return propose(prepared, terms.alert_budget, terms.split, replay) if terms.alert_budget else None


def _run_on_stored(db_url: str, prepared: Backtest) -> None:
    progress = Console(stderr=True).status(_Progress(prepared))
    sources.run_on_stored(db_url, prepared, nullcontext() if prepared.on_hit else progress)


class _Progress:
    def __init__(self, prepared: Backtest) -> None:
        self._prepared = prepared

    def __rich__(self) -> str:
        return f"read {self._prepared.records_fed:,} records"


def _conclude(
    request: Request, prepared: Backtest, proposal: Proposal | None, source: str, left_out: list[str]
) -> None:
    found = summary.summarise(prepared, [*left_out, *map(for_terminal, cautions(prepared))], proposal)
    sys.stdout.flush()
    with redirect_stdout(sys.stderr if prepared.on_hit else sys.stdout):
        print_summary(found)
        if proposal:
            print_proposal(proposal)
    for caution in found.cautions:
        note(caution)
    _write_outputs(request, prepared, found, source)


def _write_outputs(request: Request, prepared: Backtest, found: Summary, source: str) -> None:
    if request.report:
        from speculapro.backtest.report.page import render

        _write(request.report, render(prepared, found, source))
    if request.summary:
        _write(request.summary, json_line(found) + "\n")
    if request.missed:
        with redirect_stdout(io.StringIO()) as text:
            output_format = "jsonl" if request.missed.suffix.lower() == ".jsonl" else "csv"
            print_rows(summary.missed_cases(prepared), LabelledCase, output_format)
        _write(request.missed, text.getvalue())
    if found.proposal:
        with _writing(folder := request.rules_folder):
            folder.mkdir(exist_ok=True)
            for name, rule in rule_files(prepared, found.proposal).items():
                with (folder / name).open("x", encoding="utf-8") as file:
                    file.write(rule)


def _write(path: Path, text: str) -> None:
    with _writing(path):
        path.write_text(text, encoding="utf-8", errors="replace")


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Invalid(f"{error.filename or path}: {error.strerror}") from None
    note(f"wrote {path}")
