"""Feeds a backtest with the records of files, or of a workspace."""

from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import aclosing, closing
from datetime import datetime, timedelta
from itertools import chain, islice
from typing import cast

from speculapro.backtest.labels import Labels
from speculapro.backtest.run import Backtest, Feed
from speculapro.files.ordering import Spill, in_time_order
from speculapro.files.reader import Accepted
from speculapro.records.hit import Hit
from speculapro.records.model import Record
from speculapro.services.postgres.connect import Connection
from speculapro.workspace.stored_records import stored_records

BATCH_RECORDS = 5_000
WARM_UP = timedelta(days=192)  # longer than any tally or profile is kept


def marked(rows: Iterable[Accepted], since: datetime | None, labels: Labels | None) -> Iterator[Accepted]:
    """Rows before `since` become history, and the labels of the others are noted."""
    for row in rows:
        if since and row.record.occurred_at < since:
            row.record.backfill = True
        if labels:
            labels.see(row.record, row.label, row.file, row.line)
        yield row


def replay(feed: Feed, rows: Iterator[Accepted]) -> Iterator[Hit]:
    while records := [row.record for row in islice(rows, BATCH_RECORDS)]:
        yield from feed(records)
    yield from feed([])


def replay_while_sorting(backtest: Backtest, rows: Iterator[Accepted]) -> Iterator[Accepted] | None:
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


async def replay_stored(
    conn: Connection, backtest: Backtest, feed: Feed, since: datetime | None
) -> AsyncGenerator[Hit, None]:
    """Rules run on everything from `since` on, imported history too. What came before fills the tallies."""
    stored = stored_records(conn, backtest.setup.workspace, since - WARM_UP if since else None)
    async with aclosing(cast(AsyncGenerator[list[Record], None], stored)):
        async for records in stored:
            for record in records:
                record.backfill = since is not None and record.occurred_at < since
                if backtest.labels:
                    backtest.labels.see(record)
            for hit in feed(records):
                yield hit
    for hit in feed([]):
        yield hit
