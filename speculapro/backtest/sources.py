"""Batches of records to run on, from files or from a workspace."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator
from datetime import datetime, timedelta
from itertools import chain, islice

from speculapro.backtest.labels import Labels
from speculapro.db.connect import Connection
from speculapro.db.stored import stored_records
from speculapro.ingest.reader import Accepted
from speculapro.records.model import Record, Workspace

BATCH_RECORDS = 5_000
WARM_UP = timedelta(days=192)  # longer than any tally or profile is kept


def prepared(rows: Iterable[Accepted], since: datetime | None, labels: Labels | None) -> Iterator[Accepted]:
    """Rows before `since` become history, and the labels of the others are noted."""
    for row in rows:
        if since and row.record.occurred_at < since:
            row.record.backfill = True
        if labels:
            labels.see(row.record, row.label, row.file, row.line)
        yield row


def file_batches(rows: Iterator[Accepted]) -> AsyncIterator[list[Record]]:
    """Takes the first row at once: sorting reads the whole file, and an event loop would delay Ctrl-C."""
    records = (row.record for row in chain(list(islice(rows, 1)), rows))

    async def batches() -> AsyncIterator[list[Record]]:
        while batch := list(islice(records, BATCH_RECORDS)):
            yield batch

    return batches()


async def stored_batches(
    conn: Connection, workspace: Workspace, since: datetime | None, labels: Labels | None
) -> AsyncGenerator[list[Record], None]:
    """Rules run on everything from `since` on, imported history too. What came before fills the tallies."""
    async for records in stored_records(conn, workspace, since - WARM_UP if since else None):
        for record in records:
            record.backfill = since is not None and record.occurred_at < since
            if labels:
                labels.see(record)
        yield records
