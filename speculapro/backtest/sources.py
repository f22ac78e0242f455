"""Runs a backtest on the records of files, or of a workspace. It forks, so no other thread may be running."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from contextlib import AbstractContextManager, aclosing, closing, contextmanager
from datetime import timedelta
from functools import partial
from itertools import chain, islice
from typing import cast

from speculapro.backtest.request import Base, Request
from speculapro.backtest.run import Backtest, Feed
from speculapro.files.aside import read_aside
from speculapro.files.intake import Intake
from speculapro.files.ordering import Spill, in_time_order
from speculapro.files.rates import read_rates
from speculapro.files.reader import Accepted
from speculapro.records.model import Record
from speculapro.services.postgres.migrate import database
from speculapro.workspace.stored_records import stored_records

BATCH_RECORDS = 15_000  # the more of them share a journal, the less each costs
WARM_UP = timedelta(days=192)  # longer than any tally or profile is kept
# Devices only need telling apart: their hashes are never shown, nor compared with live ones.
_HASH_KEY = b"backtest"
Replay = Callable[[Backtest], None]  # runs one on the same records as the others


@contextmanager
def reading_files(request: Request, base: Base, intake: Intake) -> Iterator[Iterator[Accepted]]:
    workspace = base.setup.workspace
    read = partial(
        intake.read,
        workspace,
        read_rates(request.rates) if request.rates else base.rates,
        _HASH_KEY,
        label="" if request.labels else request.label or "",
        imported=base.parties.imported_customers,
        any_tenant=not request.workspace_name,
    )
    with read_aside(read, intake, BATCH_RECORDS) as rows:
        yield intake.counted(rows, workspace)


@contextmanager
def replaying(request: Request, intake: Intake, rows: Iterator[Accepted]) -> Iterator[Replay]:
    """A pipe can be read only once, so the rows are set aside for a budget's several backtests."""
    if request.alert_budget is None:
        yield partial(_run_once, request, intake, rows)
        return
    ordered = rows if request.keep_order else in_time_order(rows)
    with closing(Spill()) as spill:
        kept = [spill.keep(batch) for batch in iter(lambda: list(islice(ordered, BATCH_RECORDS)), [])]

        def again() -> Iterator[Accepted]:
            for position, batch in enumerate(list(each) for each in kept):
                kept[position] = spill.keep(batch)
                yield from batch

        yield lambda backtest: _run(backtest, _marked(intake.second_pass(again(), "evaluating"), backtest))


def _run_once(request: Request, intake: Intake, rows: Iterator[Accepted], backtest: Backtest) -> None:
    rows = _marked(rows, backtest)
    if not request.keep_order:
        # A hit that has been reported cannot be taken back if the file turns out to need sorting.
        ordered = in_time_order(rows) if backtest.on_hit else _run_while_sorting(backtest, rows)
        if ordered is None:
            return
        rows = intake.second_pass(ordered, "evaluating")
    _run(backtest, rows)


def _run(backtest: Backtest, rows: Iterator[Accepted]) -> None:
    with backtest.started() as feed:
        while records := [row.record for row in islice(rows, BATCH_RECORDS)]:
            feed(records)
        feed([])


def _marked(rows: Iterable[Accepted], backtest: Backtest) -> Iterator[Accepted]:
    """Rows before `since` become history, those from `until` on are left out, and labels are noted."""
    since, until, labels = backtest.since, backtest.until, backtest.labels
    for row in rows:
        if until and row.record.occurred_at >= until:
            continue
        if since and row.record.occurred_at < since:
            row.record.backfill = True
        if labels:
            labels.see(row.record, row.label, row.file, row.line)
        yield row


def _run_while_sorting(backtest: Backtest, rows: Iterator[Accepted]) -> Iterator[Accepted] | None:
    """Sorting must read every row first, but most files are in time order already: run on them meanwhile.

    Gives None if that run stands. If not, gives the rows in time order, to start again with.
    """
    with closing(Spill()) as spill:
        kept, latest_ms = [], 0
        with backtest.started() as feed:
            while True:
                batch = list(islice(rows, BATCH_RECORDS))
                times = [latest_ms, *(row.record.occurred_ms for row in batch)]
                if times != sorted(times):
                    break
                feed([row.record for row in batch])
                if not batch:
                    return None
                kept.append(spill.keep(batch))
                latest_ms = times[-1]
        ordered = in_time_order(chain(*kept, batch, rows))
        return chain([next(ordered)], ordered)  # to give its first row, it reads them all


def run_on_stored(db_url: str, backtest: Backtest, showing: AbstractContextManager[object]) -> None:
    """Rules run on everything from `since` on, imported history too. What came before fills the tallies."""
    with backtest.started() as feed, showing:  # in that order, since showing progress may start a thread
        asyncio.run(_feed_stored(db_url, backtest, feed))


async def _feed_stored(db_url: str, backtest: Backtest, feed: Feed) -> None:
    since, until = backtest.since, backtest.until
    async with database(db_url) as conn:
        stored = stored_records(conn, backtest.setup.workspace, since - WARM_UP if since else None)
        async with aclosing(cast(AsyncGenerator[list[Record], None], stored)):
            async for page in stored:
                if not (records := [each for each in page if not until or each.occurred_at < until]):
                    continue
                for record in records:
                    record.backfill = since is not None and record.occurred_at < since
                    if backtest.labels:
                        backtest.labels.see(record)
                feed(records)
    feed([])
