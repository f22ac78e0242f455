"""Stores records in bulk, each identity once."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from speculapro.records.identity import conflicts, digest_of, identity_of
from speculapro.records.model import Counterparty, Workspace
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace.stored_records import StoredRecord, find_ids

SQL = load_queries(__file__)
# Of the columns in `copy`. The workspace, the receipt time and the attributes are handed over in
# their binary form, which saves building an object only for psycopg to take it apart.
_TYPES = (
    *("bytea", "timestamptz", "int8", "int8", "int8", "int4", "bool"),
    *["text"] * 9,
    "numeric",
    *["text"] * 10,
    *("float8", "float8", "bytea"),
)
_POSTGRES_EPOCH_MS = 946_684_800_000
_NOBODY = Counterparty("")
_encode = msgspec.json.Encoder().encode


class Written(NamedTuple):
    new: int
    repeats: int
    conflicts: list[StoredRecord]  # a stored identity with other details


async def add_months(conn: Connection, batch: Iterable[StoredRecord]) -> None:
    """Make sure that each record has a partition to go to. Call outside the batch's transaction."""
    months = {(stored.record.occurred_at.year, stored.record.occurred_at.month) for stored in batch}
    if months:
        await conn.execute(SQL["add_months"], [list(part) for part in zip(*sorted(months), strict=True)])


async def write(conn: Connection, workspace: Workspace, batch: Sequence[StoredRecord]) -> Written:
    """Call inside a transaction, as the system role. The first record of an identity wins."""
    firsts: dict[str, StoredRecord] = {}  # by identity as one text, which sorts much faster than a pair
    for stored in batch:
        firsts.setdefault(f"{stored.record.external_id}\0{stored.record.direction}", stored)
    new = await _claim(conn, workspace, firsts)
    await _copy(conn, workspace, new)
    if len(new) == len(batch):
        return Written(len(new), 0, [])
    taken = set(map(id, new))
    others = [stored for stored in batch if id(stored) not in taken]
    known = await find_ids(conn, workspace, [stored.record for stored in others])
    refused = [each for each in others if conflicts(known[identity_of(each.record)].digest, each.record)]
    return Written(len(new), len(others) - len(refused), refused)


async def _claim(
    conn: Connection, workspace: Workspace, firsts: dict[str, StoredRecord]
) -> list[StoredRecord]:
    """Those whose identity nobody has stored."""
    records = [firsts[identity].record for identity in sorted(firsts)]
    digests = list(map(digest_of, records))
    params = {
        "workspace": workspace.id,
        "count": len(records),
        "ids": _text_array([record.external_id for record in records]),
        "directions": _text_array([record.direction for record in records]),
        "contents": _number_array([digest.content for digest in digests]),
        "types": _text_array([record.type for record in records]),
        "statuses": _text_array([record.status for record in records]),
        "details": _number_array([digest.details for digest in digests]),
        "received": _number_array([record.received_ms for record in records]),
    }
    [(claimed,)] = await (await conn.execute(SQL["claim_ids"], params)).fetchall()
    if claimed is None:
        return list(firsts.values())
    identities = set(map("\0".join, claimed))
    return [stored for identity, stored in firsts.items() if identity in identities]


def _text_array(values: list[str]) -> str:
    """An array literal, at a tenth of the cost of psycopg's. No value holds a NUL."""
    escaped = "\0".join(values).replace("\\", "\\\\").replace('"', '\\"')
    return '{"' + escaped.replace("\0", '","') + '"}'


def _number_array(values: Sequence[int | None]) -> str:
    return "{" + _encode(values).decode()[1:-1] + "}"


async def _copy(conn: Connection, workspace: Workspace, batch: Sequence[StoredRecord]) -> None:
    if not batch:
        return
    workspace_id = workspace.id.bytes
    async with conn.cursor().copy(SQL["copy"]) as copy:
        copy.set_types(_TYPES)
        for stored in batch:
            await copy.write_row(_row(workspace_id, stored))


def _row(workspace_id: bytes, stored: StoredRecord) -> tuple[Any, ...]:
    record, place = stored.record, stored.place
    other = record.counterparty or _NOBODY
    lat, lon = record.location or (None, None)
    return (
        workspace_id,
        record.occurred_at,
        (record.received_ms - _POSTGRES_EPOCH_MS) * 1000,
        record.amount_minor,
        place.offset,
        place.partition,
        record.backfill,
        place.topic_id,
        record.external_id,
        record.direction,
        record.type,
        record.status,
        record.customer,
        record.account or None,
        record.channel or None,
        record.reverses or None,
        record.original_amount,
        record.currency or None,
        other.fingerprint or None,
        other.identifier or None,
        other.provider or None,
        other.name or None,
        other.customer or None,
        record.device or None,
        record.ip or None,
        record.network or None,
        record.country or None,
        lat,
        lon,
        _encode(record.attributes) if record.attributes else None,
    )
