"""Reads the records that the persister has stored."""

from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple
from uuid import uuid4

from speculapro.records.identity import Digest, Identity, digest_of, identity_of
from speculapro.records.model import Counterparty, Place, Record, StoredRecord, Workspace
from speculapro.services.postgres.connect import Connection, workspace_transaction
from speculapro.services.postgres.sql import as_json, load_queries

SQL = load_queries(__file__)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)
REBUILD_DAYS = 192  # how far back a rebuild reads, by time of receipt
_PAGE_ROWS = 2000


class Known(NamedTuple):
    """What is remembered of a stored identity, also once its record has been removed."""

    digest: Digest
    received_ms: int
    is_updated: bool = False


async def find_ids(
    conn: Connection, workspace: Workspace, records: Sequence[Record]
) -> dict[Identity, Known]:
    """The caller has admitted the workspace's rows, or is the system role."""
    wanted = as_json([{"i": record.external_id, "d": record.direction} for record in records])
    cursor = await conn.execute(SQL["find_ids"], {"workspace": workspace.id, "wanted": wanted}, prepare=False)
    known = {(row[0], row[1]): Known(Digest(*row[4:]), *row[2:4]) for row in await cursor.fetchall()}
    await complete_digests(conn, workspace, records, known)
    return known


async def complete_digests(
    conn: Connection, workspace: Workspace, records: Sequence[Record], known: dict[Identity, Known]
) -> None:
    """Digests that have only `content` get the rest from the stored record, unless its month was dropped."""
    partial = {identity: first for identity, first in known.items() if first.digest.details is None}
    if not partial:
        return
    times = [EPOCH + first.received_ms * MILLISECOND for first in partial.values()]
    params = {
        # Under another customer the record is not found, but then `content` already shows the conflict.
        "customers": list({record.customer for record in records if identity_of(record) in partial}),
        "ids": [external_id for external_id, _ in partial],
        "earliest": min(times),
        "latest": max(times),
    }
    for stored in await fetch(conn, workspace, SQL["by_id"], params):
        if (identity := identity_of(stored.record)) in partial:
            known[identity] = partial[identity]._replace(digest=digest_of(stored.record))


async def stored_records(
    conn: Connection, workspace: Workspace, since: datetime | None
) -> AsyncIterator[list[Record]]:
    """Batches in time order. The connection is in a transaction until the last one."""
    async for page in select(conn, workspace, SQL["since"], {"since": since}):
        yield [stored.record for stored in page]


async def select(
    conn: Connection, workspace: Workspace, query: str, params: Mapping[str, Any]
) -> AsyncGenerator[list[StoredRecord], None]:
    """Pages of a query that selects `{columns}` from the `{versions}` of `%(workspace)s`."""
    async with workspace_transaction(conn, workspace.id), conn.cursor(uuid4().hex, binary=True) as cursor:
        await conn.execute("SET LOCAL cursor_tuple_fraction = 1")  # every row will be read
        await cursor.execute(filled_in(query), {"workspace": workspace.id, **params})
        while page := await cursor.fetchmany(_PAGE_ROWS):
            yield list(map(_stored, page))


async def fetch(
    conn: Connection, workspace: Workspace, query: str, params: Mapping[str, Any]
) -> list[StoredRecord]:
    """The same for a few rows. The caller has admitted the workspace's, or is the system role."""
    params = {"workspace": workspace.id, **params}
    cursor = await conn.execute(filled_in(query), params, prepare=False, binary=True)
    return list(map(_stored, await cursor.fetchall()))


def filled_in(query: str) -> str:
    for name in ("versions", "columns", "stored_columns", "arrival"):
        query = query.replace(f"{{{name}}}", SQL[name])
    return query


def _stored(row: Sequence[Any]) -> StoredRecord:
    return StoredRecord(_record(row), Place(*row[27:]))


def _record(row: Sequence[Any]) -> Record:
    other = row[13] and Counterparty(row[13], row[14] or "", row[15] or "", row[16] or "", row[25] or "")
    return Record(
        external_id=row[0],
        direction=row[1],
        type=row[2],
        occurred_at=row[3].astimezone(UTC),
        occurred_ms=(row[3] - EPOCH) // MILLISECOND,
        received_ms=row[4],
        customer=row[5],
        account=row[6] or "",
        channel=row[7] or "",
        status=row[8],
        reverses=row[9] or "",
        amount_minor=row[10],
        original_amount=row[11],
        currency=row[12] or "",
        counterparty=other,
        device=row[17] or "",
        ip=row[18] or "",
        network=row[19] or "",
        country=row[20] or "",
        location=None if row[21] is None else (row[21], row[22]),
        attributes=row[23] or {},
        backfill=row[24],
        update=row[26],
    )
