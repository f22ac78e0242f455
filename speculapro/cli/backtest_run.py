"""Runs a backtest and prints what it found. Apart from its options, so that --help stays quick."""

import sys
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import aclosing, redirect_stdout
from datetime import UTC, datetime
from uuid import uuid5

import click
from rich.console import Console

from speculapro import settings
from speculapro.backtest import sources, summary
from speculapro.backtest.request import Base, Request, empty_base, prepare, rates_for, stored_base
from speculapro.backtest.run import Backtest
from speculapro.cli.intake import Intake
from speculapro.cli.options import database, run
from speculapro.cli.output import note, print_rows, print_stream, safe_text
from speculapro.errors import UserError
from speculapro.ingest.ordering import in_time_order
from speculapro.records.hit import Hit
from speculapro.records.model import Record
from speculapro.workspaces.times import parse_since

HIT_COLUMNS = (
    *("id", "external_id", "direction", "occurred_at", "evaluated_at", "rule", "version"),
    *("subject_type", "subject", "shadow", "suppression", "alert", "features", "inputs"),
)
# Devices only need telling apart: their hashes are never shown, nor compared with live ones.
_HASH_KEY = b"backtest"


def backtest(request: Request) -> None:
    request.check()
    base = (
        run(_stored_base(request, request.workspace_name)) if request.workspace_name else empty_base(request)
    )
    since = parse_since(request.since, base.setup.workspace.timezone)
    if request.files:
        _on_files(request, base, since)
    else:
        prepared = prepare(request, base)
        run(_on_stored(request, prepared, since))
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
        rows = sources.prepared(rows, since, prepared.labels)
        if not request.keep_order:
            rows = intake.counted(in_time_order(rows), "evaluating")
        run(_evaluate(prepared, sources.file_batches(rows), request.output_format))
    left_out = (
        (intake.rejected, "Rows left out because they could not be read"),
        (intake.repeated, "Records counted once because they came again"),
    )
    source = ", ".join("standard input" if str(path) == "-" else path.name for path in request.files)
    _conclude(request, prepared, source, [f"{text}: {count:,}." for count, text in left_out if count])
    intake.raise_if_rejected()


async def _on_stored(request: Request, prepared: Backtest, since: datetime | None) -> None:
    async def announced(batches: AsyncIterable[list[Record]]) -> AsyncIterator[list[Record]]:
        with Console(stderr=True).status("reading") as status:
            async for records in batches:
                status.update(f"evaluating {records[0].occurred_at:%Y-%m-%d}")
                yield records

    async with database(settings.load(request.env_file).db_url) as conn:
        stored = sources.stored_batches(conn, prepared.setup.workspace, since, prepared.labels)
        async with aclosing(stored):
            # A spinner takes over standard output, where hits are listed.
            is_quiet = request.output_format != "table"
            await _evaluate(prepared, stored if is_quiet else announced(stored), request.output_format)


async def _evaluate(prepared: Backtest, batches: AsyncIterable[list[Record]], output_format: str) -> None:
    async with aclosing(prepared.run(batches)) as found:
        if output_format == "table":
            async for _ in found:
                pass
        else:
            rows = (_hit_row(prepared, hit) async for hits in found for hit in hits)
            await print_stream(rows, HIT_COLUMNS, output_format)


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
