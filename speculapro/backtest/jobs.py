"""Backtests on stored records that run in the background. Their state is a row, which any host can read."""

import asyncio
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, Literal, NewType
from uuid import UUID, uuid4

import msgspec
import psycopg

from speculapro.backtest.child import run_child
from speculapro.base.errors import Action, Conflict, NotFound, Unavailable, UsageError, with_fields
from speculapro.base.times import parse_time
from speculapro.records.model import Workspace
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import connect
from speculapro.services.postgres.listing import Listing
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import audit
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.rules import deployment, rule_versions
from speculapro.workspace.rules.drafts import read_draft

DatabaseUrl = NewType("DatabaseUrl", str)  # the server's own, never one that a user gave
SQL = load_queries(__file__)
MAX_RUNNING = 2
MAX_KEPT = 200
MAX_SILENCE = timedelta(seconds=60)
TIMEOUT_S = 12 * 3600
_watchers: set[asyncio.Task[None]] = set()  # the event loop holds its tasks only weakly


class ResultLine(msgspec.Struct):
    name: str  # a rule, or "all that alert"
    hits: int
    alerts: int
    errors: int


class BacktestJob(msgspec.Struct, kw_only=True):
    id: UUID
    status: Literal["running", "done", "failed", "cancelled"]
    rule: str | None  # None for every running rule
    version: int | None  # None for those, and for a draft
    since: datetime | None
    started_by: str
    started_at: datetime
    finished_at: datetime | None
    records_done: int
    records_total: int | None  # None until they have been counted
    transactions: int | None  # that rules ran on; the other records only filled the tallies
    lines: list[ResultLine]
    cautions: list[str]
    error: str | None


class Report(msgspec.Struct):
    id: UUID
    html: str


class Order(msgspec.Struct):
    """What the child is asked to do."""

    db_url: str
    workspace: Workspace
    id: UUID
    canonical: str | None  # of the one rule to run
    version: int | None
    since: datetime | None


class _Filter(msgspec.Struct):
    id: UUID | None = None
    rule: str | None = None


async def start_backtest(
    by: Requester,
    db_url: DatabaseUrl,
    text: str = "",
    rule: str = "",
    version: int | None = None,
    since: datetime | None = None,
) -> BacktestJob:
    """Run a draft, a saved version or else every running rule on the stored records. It returns at once."""
    by.require("write_rules")
    if text and rule:
        raise UsageError(*with_fields("give {text} or {rule}, not both"))
    if version is not None and not rule:
        raise UsageError(*with_fields("give the {rule} that {version} is of"))
    since = parse_time("since", since.isoformat(), by.workspace.timezone) if since else None
    chosen = await read_draft(text) if text else None
    if rule:
        saved = await deployment.find_version(by, rule, version)
        chosen, version = await asyncio.to_thread(saved.load), saved.version
    if not chosen and not await rule_versions.deployed(by.conn, by.workspace):
        raise Conflict(f"{by.workspace.name} has no running rules; ", *with_fields("give {rule} or {text}"))
    order = Order(db_url, by.workspace, uuid4(), chosen.canonical if chosen else None, version, since)
    await _take_place(by, order.id, rule=chosen.id if chosen else None, version=version, since=since)
    _watchers.add(watcher := asyncio.create_task(_watch(order)))
    watcher.add_done_callback(_watchers.discard)
    return await show_backtest(by, str(order.id))


async def _take_place(by: Requester, job_id: UUID, **terms: object) -> None:
    limits = {"silence": MAX_SILENCE, "most": MAX_RUNNING}
    async with by.transaction():
        await by.execute(SQL["take_turn"])
        if not await by.execute(SQL["start"], id=job_id, started_by=by.actor.name, **terms, **limits):
            raise Conflict(f"{MAX_RUNNING} backtests are running already; wait for one, or cancel it")
        await by.execute(SQL["forget_old"], kept=MAX_KEPT)
        await audit.record(by, "backtest.start", job_id, after=terms)


async def _watch(order: Order) -> None:
    """Says at once why a job failed. If this process dies too, the missing heartbeat shows it."""
    try:
        await run_child("speculapro.backtest.job_child", order, TIMEOUT_S)
    except Unavailable as error:
        await _fail(order, str(error))
    except asyncio.CancelledError:
        await _fail(order, "the console's worker was stopped; run it again")
        raise


async def _fail(order: Order, error: str) -> None:
    with suppress(psycopg.OperationalError):
        async with await connect(order.db_url) as conn:
            by = Requester(conn, order.workspace)
            async with by.transaction():
                await by.execute(SQL["stop"], id=order.id, status="failed", error=error)


async def stop_own_backtests() -> None:
    """For a process that is shutting down: ends its children, and marks their jobs as failed."""
    for watcher in _watchers:
        watcher.cancel()
    await asyncio.gather(*_watchers, return_exceptions=True)


def list_backtests(by: Requester, rule: str | None = None) -> Listing[BacktestJob]:
    """Oldest first."""
    return _listing(by, _Filter(rule=rule))


def _listing(by: Requester, wanted: _Filter) -> Listing[BacktestJob]:
    def as_job(**row: Any) -> BacktestJob:
        return msgspec.convert(row, BacktestJob)

    return by.listing(as_job, SQL["select"], ("started_at", "id"), wanted)


async def show_backtest(by: Requester, id: str) -> BacktestJob:
    """Its progress, and once it is done what it found."""
    listing = Action("rules backtests")
    try:
        wanted = await rows.find_id(by.conn, by.workspace.id, "backtests", "backtest", id)
    except (NotFound, UsageError) as error:  # their listing is not called `backtests list`
        raise type(error)(
            *(listing if isinstance(each, Action) else each for each in error.message)
        ) from None
    if found := await _listing(by, _Filter(id=wanted)).first():
        return found
    raise NotFound(f"{by.workspace.name} has no backtest {wanted}; see ", listing)


async def backtest_report(by: Requester, id: str) -> Report:
    """One self-contained page."""
    job = await show_backtest(by, id)
    if found := await by.fetch_all(rows.untyped, SQL["report"], id=job.id):
        return Report(job.id, found[0]["report"].decode())
    raise Conflict(f"backtest {job.id} has no report, as its status is {job.status}")


async def cancel_backtest(by: Requester, id: str) -> BacktestJob:
    """Its process, on whichever host, ends at its next heartbeat."""
    by.require("write_rules")
    job = await show_backtest(by, id)
    async with by.transaction():
        if not await by.execute(SQL["stop"], id=job.id, status="cancelled", error=None):
            raise Conflict(f"backtest {job.id} has ended already")
        await audit.record(by, "backtest.cancel", job.id)
    return await show_backtest(by, str(job.id))
