"""Backtests on stored records that run in the background. Their state is a row, which any host can read."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, Literal, NewType
from uuid import UUID, uuid4

import msgspec
import psycopg

from speculapro.backtest.results import FoundHit, Summary
from speculapro.backtest.results import ResultLine as ResultLine
from speculapro.backtest.terms import Terms
from speculapro.base.child import run_child
from speculapro.base.errors import Action, Conflict, Field, NotFound, Unavailable, UsageError, with_fields
from speculapro.base.times import parse_time
from speculapro.records.model import Workspace
from speculapro.rules.definition import Rule, RunningRule
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import connect
from speculapro.services.postgres.listing import Listing
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import audit
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.rules import deployment, rule_versions
from speculapro.workspace.rules.drafts import read_draft
from speculapro.workspace.rules.sources import rule_source

DatabaseUrl = NewType("DatabaseUrl", str)  # the server's own, never one that a user gave
SQL = load_queries(__file__)
MAX_RUNNING = 2
MAX_KEPT = 200
MAX_SWEEPS = 10
MAX_HITS = 10_000  # kept of one job
MAX_SILENCE = timedelta(seconds=60)
TIMEOUT_S = 12 * 3600
_watchers: set[asyncio.Task[None]] = set()  # the event loop holds its tasks only weakly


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
    until: datetime | None
    summary: Summary | None  # once it is done, unless an earlier release ran it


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
    text: str  # that rule as it was written
    terms: Terms
    bad_customers: list[str]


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
    until: datetime | None = None,
    sweep: Iterable[str] = (),
    together: bool = False,
    bad_customers: Iterable[str] = (),
    alert_budget: float | None = None,
    split: datetime | None = None,
) -> BacktestJob:
    """Run a draft, a saved version or else every running rule on the stored records. It returns at once.

    Each `sweep` is like RULE.PARAM=A,B,C, and `together` tries every combination of one rule's.
    `bad_customers` are references to score the rules against. `alert_budget` asks for parameters that
    give so many alerts a month for each 1,000 customers, chosen before the day `split` and tried from it on.
    """
    by.require("write_rules")
    if text and rule:
        raise UsageError(*with_fields("give {text} or {rule}, not both"))
    if version is not None and not rule:
        raise UsageError(*with_fields("give the {rule} that {version} is of"))
    since, until, split = (
        moment and parse_time(name, moment.isoformat(), by.workspace.timezone)
        for name, moment in (("since", since), ("until", until), ("split", split))
    )
    terms = Terms(
        since=since,
        until=until,
        sweeps=_lines(sweep),
        together=together,
        alert_budget=alert_budget,
        split=split,
    )
    terms.check()
    chosen = await read_draft(text) if text else None
    if rule:
        saved = await deployment.find_version(by, rule, version)
        chosen, version = await asyncio.to_thread(saved.load), saved.version
        text = (await rule_source(by, rule, version)).text if alert_budget else ""
    if not chosen and not await rule_versions.deployed(by.conn, by.workspace):
        raise Conflict(f"{by.workspace.name} has no running rules; ", *with_fields("give {rule} or {text}"))
    await _check_sweeps(by, terms, chosen)
    canonical, bad = chosen.canonical if chosen else None, list(_lines(bad_customers))
    order = Order(db_url, by.workspace, uuid4(), canonical, version, text, terms, bad)
    await _take_place(
        by, order.id, rule=chosen.id if chosen else None, version=version, since=since, until=until
    )
    _watchers.add(watcher := asyncio.create_task(_watch(order)))
    watcher.add_done_callback(_watchers.discard)
    return await show_backtest(by, str(order.id))


def _lines(texts: Iterable[str]) -> tuple[str, ...]:
    """A form sends them as one text."""
    return tuple(line.strip() for text in texts for line in text.splitlines() if line.strip())


async def _check_sweeps(by: Requester, terms: Terms, chosen: Rule | None) -> None:
    if len(terms.sweeps) > MAX_SWEEPS:
        raise UsageError(Field("sweep"), f": give at most {MAX_SWEEPS}")
    if terms.sweeps or terms.together:
        rules = (
            [RunningRule(chosen, 1)] if chosen else (await deployment.load_deployed(by.conn, by.workspace))[0]
        )
        await asyncio.to_thread(terms.sweeps_of, rules)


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


async def backtest_hits(by: Requester, id: str) -> Listing[FoundHit]:
    """The first 10,000, in the order of their records."""
    job = await show_backtest(by, id)
    if not job.summary:
        raise Conflict(
            f"backtest {job.id} has kept no hits; it has not finished, or an earlier release ran it"
        )

    def as_hit(hit: bytes, **_: Any) -> FoundHit:
        return msgspec.json.decode(hit, type=FoundHit)

    return by.listing(as_hit, SQL["hits"], ("number",), _Filter(id=job.id))


async def cancel_backtest(by: Requester, id: str) -> BacktestJob:
    """Its process, on whichever host, ends at its next heartbeat."""
    by.require("write_rules")
    job = await show_backtest(by, id)
    async with by.transaction():
        if not await by.execute(SQL["stop"], id=job.id, status="cancelled", error=None):
            raise Conflict(f"backtest {job.id} has ended already")
        await audit.record(by, "backtest.cancel", job.id)
    return await show_backtest(by, str(job.id))
