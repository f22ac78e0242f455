"""Stores records in bulk: each identity once, and then its updates."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from speculapro.records.identity import digest_of, identity_of
from speculapro.records.lifecycle import Verdict
from speculapro.records.model import BLOCKED, Counterparty, StoredRecord, Workspace
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import load_queries, text_array
from speculapro.workspace.stored_payments import find_payments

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
    """Call inside a transaction, as the system role."""
    firsts: dict[str, StoredRecord] = {}  # by identity as one text, which sorts much faster than a pair
    for stored in batch:
        if stored.record.status != BLOCKED:
            firsts.setdefault(f"{stored.record.external_id}\0{stored.record.direction}", stored)
    new = await _claim(conn, workspace, firsts) if firsts else []
    workspace_id = workspace.id.bytes
    await _copy(conn, "records", "", _TYPES, [_row(workspace_id, stored) for stored in new])
    if len(new) == len(batch):
        return Written(len(new), 0, [])
    taken = set(map(id, new))
    others = [stored for stored in batch if id(stored) not in taken]
    known = await find_payments(conn, workspace, [stored.record for stored in others])
    updates, refused = [], []
    for stored in others:
        if (verdict := known.take(stored.record)) is Verdict.UPDATE:
            versions = known.payments.by_identity[identity_of(stored.record)].versions
            ordered_at = max(each.occurred_at for each in versions)
            updates.append((*_row(workspace_id, stored), versions[-1].update, ordered_at))
        elif verdict is Verdict.CONFLICT:
            refused.append(stored)
    await _copy(conn, "record_updates", ", number, ordered_at", (*_TYPES, "int2", "timestamptz"), updates)
    return Written(len(new) + len(updates), len(others) - len(updates) - len(refused), refused)


async def _claim(
    conn: Connection, workspace: Workspace, firsts: dict[str, StoredRecord]
) -> list[StoredRecord]:
    """Those whose identity nobody has stored."""
    records = [firsts[identity].record for identity in sorted(firsts)]
    digests = list(map(digest_of, records))
    params = {
        "workspace": workspace.id,
        "count": len(records),
        "ids": text_array([record.external_id for record in records]),
        "directions": text_array([record.direction for record in records]),
        "contents": _number_array([digest.content for digest in digests]),
        "types": text_array([record.type for record in records]),
        "statuses": text_array([record.status for record in records]),
        "details": _number_array([digest.details for digest in digests]),
        "received": _number_array([record.received_ms for record in records]),
    }
    [(claimed,)] = await (await conn.execute(SQL["claim_ids"], params)).fetchall()
    if claimed is None:
        return list(firsts.values())
    identities = set(map("\0".join, claimed))
    return [stored for identity, stored in firsts.items() if identity in identities]


def _number_array(values: Sequence[int | None]) -> str:
    return "{" + _encode(values).decode()[1:-1] + "}"


async def _copy(
    conn: Connection, table: str, more_columns: str, types: Sequence[str], rows: list[tuple[Any, ...]]
) -> None:
    if not rows:
        return
    async with conn.cursor().copy(SQL["copy"].format(table=table, more_columns=more_columns)) as copy:
        copy.set_types(types)
        for row in rows:
            await copy.write_row(row)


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
