"""Runs a backtest and prints what it found. Apart from its options, so that --help stays quick."""

import gc
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import aclosing, redirect_stdout
from datetime import UTC, datetime
from uuid import uuid5

import click
from rich.console import Console

from speculapro.backtest import sources, summary
from speculapro.backtest.request import Base, Request, empty_base, prepare, rates_for, stored_base
from speculapro.backtest.run import Backtest, Feed
from speculapro.base import settings
from speculapro.base.errors import UserError
from speculapro.base.times import parse_since
from speculapro.cli.intake import Intake
from speculapro.cli.options import database, run
from speculapro.cli.output import note, print_rows, print_stream, safe_text
from speculapro.files.ordering import in_time_order
from speculapro.files.reader import Accepted
from speculapro.records.hit import Hit

HIT_COLUMNS = (
    *("id", "external_id", "direction", "occurred_at", "evaluated_at", "rule", "version"),
    *("subject_type", "subject", "shadow", "suppression", "alert", "features", "inputs"),
)
# Devices only need telling apart: their hashes are never shown, nor compared with live ones.
_HASH_KEY = b"backtest"


def backtest(request: Request) -> None:
    request.check()
    gc.set_threshold(50_000, 20, 100)  # rows are many objects and hardly any cycles
    base = (
        run(_stored_base(request, request.workspace_name)) if request.workspace_name else empty_base(request)
    )
    since = parse_since(request.since, base.setup.workspace.timezone)
    if request.files:
        _on_files(request, base, since)
    else:
        prepared = prepare(request, base)
        with prepared.started() as feed:
            run(_on_stored(request, prepared, feed, since))
        _conclude(request, prepared, f"workspace {request.workspace_name}", [])


async def _stored_base(request: Request, name: str) -> Base:
    async with database(settings.load(request.env_file).db_url) as conn:
        return await stored_base(conn, name)


def _on_files(request: Request, base: Base, since: datetime | None) -> None:
    workspace = base.setup.workspace
    label = "" if request.labels else request.label or ""
    with Intake(request.files, request.mapping, request.rejects) as intake:
        rates, any_tenant = rates_for(request, base), not request.workspace_name
        rows = intake.rows(workspace, rates, _HASH_KEY, label=label, any_tenant=any_tenant)
        if request.dry_run:
            intake.dry_run(rows, workspace, request.output_format)
            return intake.raise_if_rejected()
        prepared = prepare(request, base)
        _run_on_rows(request, prepared, sources.marked(rows, since, prepared.labels), intake)
    left_out = (
        (intake.rejected, "Rows left out because they could not be read"),
        (intake.repeated, "Records counted once because they came again"),
    )
    source = ", ".join("standard input" if str(path) == "-" else path.name for path in request.files)
    _conclude(request, prepared, source, [f"{text}: {count:,}." for count, text in left_out if count])
    intake.raise_if_rejected()


def _run_on_rows(request: Request, prepared: Backtest, rows: Iterator[Accepted], intake: Intake) -> None:
    is_listing = request.output_format != "table"
    if not request.keep_order:
        # A hit that has been listed cannot be taken back if the file turns out to need sorting.
        ordered = in_time_order(rows) if is_listing else sources.replay_while_sorting(prepared, rows)
        if ordered is None:
            return
        rows = intake.counted(ordered, "evaluating")
    with prepared.started() as feed:
        hits = sources.replay(feed, rows)
        if is_listing:
            print_rows((_hit_row(prepared, hit) for hit in hits), HIT_COLUMNS, request.output_format)
        else:
            deque(hits, maxlen=0)


async def _on_stored(request: Request, prepared: Backtest, feed: Feed, since: datetime | None) -> None:
    async with (
        database(settings.load(request.env_file).db_url) as conn,
        aclosing(sources.replay_stored(conn, prepared, feed, since)) as hits,
    ):
        if request.output_format != "table":
            await print_stream(
                (_hit_row(prepared, hit) async for hit in hits), HIT_COLUMNS, request.output_format
            )
            return
        with Console(stderr=True).status(_Progress(prepared)):
            async for _ in hits:
                pass


class _Progress:
    def __init__(self, prepared: Backtest) -> None:
        self._prepared = prepared

    def __rich__(self) -> str:
        return f"evaluated {self._prepared.findings.transactions:,} transactions"


def _hit_row(prepared: Backtest, hit: Hit) -> dict[str, object]:
    alert = (
        uuid5(prepared.setup.workspace.id, f"{hit.subject_type}:{hit.subject}") if hit.raises_alert else None
    )
    return {name: getattr(hit, name, None) for name in HIT_COLUMNS} | {
        "external_id": hit.record.external_id,
        "direction": hit.record.direction,
        "occurred_at": hit.record.occurred_at,
        "evaluated_at": datetime.now(UTC),
        "alert": alert,
    }


def _conclude(request: Request, prepared: Backtest, source: str, cautions: list[str]) -> None:
    with redirect_stdout(sys.stdout if request.output_format == "table" else sys.stderr):
        _print_summary(prepared)
    cautions = [*cautions, *summary.cautions(prepared)]
    for caution in cautions:
        note(caution)
    if request.report:
        from speculapro.backtest.report.page import render

        try:
            request.report.write_text(render(prepared, source, cautions), encoding="utf-8", errors="replace")
        except OSError as error:
            raise UserError(f"{request.report}: {error.strerror}") from None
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
