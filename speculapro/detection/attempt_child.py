"""The process that runs one workspace's claimed rules: it plans, reads, searches and records."""

import time
from collections import defaultdict
from collections.abc import AsyncIterator
from datetime import timedelta

import duckdb

from speculapro.base.telemetry import log
from speculapro.casework.record import record_hits
from speculapro.detection import leases, stored
from speculapro.detection.attempt import Order
from speculapro.detection.findings import Searched, new_hits
from speculapro.detection.planning import Task, plan
from speculapro.detection.search import Search
from speculapro.detection.serving import serve_on_postgres
from speculapro.detection.snapshot import empty_snapshot
from speculapro.detection.timetable import reach
from speculapro.engine.setup import Setup
from speculapro.rules.query import Limits
from speculapro.services.postgres.connect import connect
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import registry, suppressions
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.rules import deployment
from speculapro.workspace.rules.schedules import Run

SQL = load_queries(__file__)


async def run_claimed(order: Order) -> list[Run]:
    async with await connect(order.db_url) as conn:
        by = Requester(conn, await registry.find(conn, order.claims[0].workspace))
        running, unloadable = await deployment.load_deployed(conn, by.workspace)
        loaded = {(each.rule.id, each.version, each.shadow): each for each in running}
        reasons = {(each.rule, each.version): each.message for each in unloadable}
        runs: list[Run | None] = []
        # One reading serves all patterns. A query with a long lookback must not slow or swell another's.
        groups: dict[tuple[timedelta, object], list[Task]] = defaultdict(list)
        for claim in order.claims:
            if rule := loaded.get((claim.rule, claim.version, claim.shadow)):
                task = await plan(by, claim, rule)
                kind = task.schedule.lookback if task.schedule.sql else timedelta(0)
                groups[kind, task.stretch.until.date()].append(task)
            elif reason := reasons.get((claim.rule, claim.version)):
                runs.append(await leases.put_off(conn, claim, reason))
            else:  # an earlier release, which keeps no schedules, has disabled or replaced it
                async with deployment.changing_rules(by):
                    pass
        for _, tasks in sorted(groups.items()):
            runs += [run async for run in _run_together(by, tasks, order.limits)]
        return [run for run in runs if run]


async def _run_together(by: Requester, tasks: list[Task], limits: Limits) -> AsyncIterator[Run | None]:
    since = min(task.stretch.since - reach(task.schedule) for task in tasks)
    until = max(task.stretch.until for task in tasks)
    began = time.monotonic()
    try:
        with empty_snapshot(by.workspace, limits.memory_mb) as snapshot:
            await stored.fill(by, snapshot, since, until, [task.schedule for task in tasks])
            search = Search(snapshot, limits)
            reading_s = time.monotonic() - began
            for task in tasks:
                began = time.monotonic()
                parts = _search(search, task, began + limits.time_s)
                seconds = round(reading_s + time.monotonic() - began, 3)
                yield await _record(by, task, parts, snapshot.count_records(), seconds)
    except (duckdb.Error, OSError, MemoryError) as error:
        reason = f"its records could not be read in, for want of memory or disk: {log.describe(error)}"
        for task in tasks:
            yield await leases.put_off(by.conn, task.claim, reason[:500])


def _search(search: Search, task: Task, deadline: float) -> list[Searched]:
    """A query has a part for each moment. Past the deadline the rest wait, so that other rules get a turn."""
    parts = []
    for part in search.run(task.running.rule, [task.stretch]):
        parts.append(part)
        if task.schedule.sql and not part.error and time.monotonic() > deadline:
            del task.stretch.moments[len(parts) :]
            break
    return parts


async def _record(
    by: Requester, task: Task, parts: list[Searched], records: int, seconds: float
) -> Run | None:
    """Hits, marks and progress are one transaction, so a run counts whole or not at all."""
    conn, claim, run = by.conn, task.claim, task.claim.new_run()
    findings = [finding for part in parts for finding in part.findings]
    payments = {mark for each in findings for marks in each.payment_marks(task.running) for mark in marks}
    setup = Setup(by.workspace, suppressions=await suppressions.load_approved(conn, by.workspace))
    async with conn.transaction():
        if not await leases.hold(conn, claim):
            return None
        known = await _known(by, payments)
        # A cycle's own mark depends on which of its payments' marks are known.
        wholes = {mark for each in findings for mark in each.marks(task.running, known)} - payments
        known |= await _known(by, wholes)
        hits = list(new_hits(setup, task.running, findings, now_known := set(known)))
        await conn.execute(SQL["add_marks"], claim.row | {"marks": list(now_known - known)})
        run.since, run.until, run.records = task.stretch.since, task.stretch.until, records
        run.findings, run.hits = len(findings), (await record_hits(conn, by.workspace, hits)).hits
        run.cut_short = list(
            dict.fromkeys([*(note for part in parts for note in part.cut_short), *task.notes])
        )
        run.seconds, run.caution = seconds, task.caution
        run.error = (parts[-1].error or None) if parts else None
        due_at = next(task.schedule.due_after(run.until, by.workspace.timezone))
        await leases.advance(
            conn, claim, run, due_at, task.horizon, task.missed_since(failed=bool(run.error))
        )
    return run


async def _known(by: Requester, marks: set[bytes]) -> set[bytes]:
    params = {"workspace": by.workspace.id, "marks": list(marks)}
    cursor = await by.conn.execute(SQL["known_marks"], params, prepare=False)
    return {mark for (mark,) in await cursor.fetchall()}


if __name__ == "__main__":
    serve_on_postgres(Order, run_claimed)
