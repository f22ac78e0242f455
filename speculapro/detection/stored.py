"""Fills a snapshot from what the persister has stored."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import psycopg
from psycopg import pq

from speculapro.detection.snapshot import Snapshot
from speculapro.records.identity import identity_of
from speculapro.records.model import Workspace
from speculapro.rules.schedule import Schedule
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import as_json, load_queries, text_array
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.stored_records import fetch

SQL = load_queries(__file__)
_IDS_AT_ONCE = 5_000
# What is not text. A time is in UTC, since reading a zone too takes far longer.
_TYPES = {
    "occurred_at": "TIMESTAMP",
    "amount_minor": "BIGINT",
    "backfill": "BOOLEAN",
    "lat": "DOUBLE",
    "lon": "DOUBLE",
}
_ALWAYS = ("external_id", "direction", "occurred_at", "customer", "amount_minor", "counterparty_customer")
_ONLY_FOR_SQL = (
    *("account", "channel", "original_amount", "currency", "counterparty_provider", "counterparty_name"),
    *("device", "ip", "country", "lat", "lon", "attributes"),
)


def _fields(workspace: Workspace, schedules: Sequence[Schedule]) -> dict[str, str]:
    """Each column's expression. Time goes by the number of values, so patterns get only what they follow."""
    fields = {name: name for name in _ALWAYS}
    fields |= {"status": "nullif(status, 'completed')", "backfill": "nullif(backfill, false)"}
    if any(each.sql for each in schedules):
        return fields | {
            name: name for name in ("type", "counterparty", "counterparty_identifier", *_ONLY_FOR_SQL)
        }
    for name in ("counterparty", "counterparty_identifier")[: 1 + workspace.wallets]:
        fields[name] = f"CASE WHEN counterparty_customer IS NULL THEN {name} END"
    return fields | (
        {"type": "type"} if any(each.pattern and each.pattern.type for each in schedules) else {}
    )


async def fill(
    by: Requester, snapshot: Snapshot, since: datetime, until: datetime, schedules: Sequence[Schedule]
) -> None:
    """As of one instant, with what these rules read. It needs the system role."""
    conn, fields = by.conn, _fields(by.workspace, schedules)
    columns = {name: _TYPES.get(name, "VARCHAR") for name in fields}
    params = {"workspace": by.workspace.id, "since": since, "until": until}
    snapshot.fetch_details = partial(_details, by)
    takers: dict[str, Callable[[Path], None]] = {
        "records": partial(snapshot.add_first_records, columns),
        "completed": snapshot.complete,
        "parties": snapshot.add_parties_csv,
    }
    async with by.snapshot():
        await conn.execute("SET LOCAL datestyle = ISO")
        for name, take in takers.items():
            query = psycopg.AsyncClientCursor(conn).mogrify(SQL[name], params)
            _copy(
                conn,
                query.replace("{fields}", ", ".join(fields.values())),
                path := snapshot.folder / f"{name}.csv",
            )
            take(path)
            path.unlink()
        changed = [each for (each,) in await (await conn.execute(SQL["changed"], params)).fetchall()]
        snapshot.forget(changed)
        for start in range(0, len(changed), _IDS_AT_ONCE):
            ids = text_array(changed[start : start + _IDS_AT_ONCE])
            versions = [
                each.record for each in await fetch(conn, by.workspace, SQL["versions"], {"ids": ids})
            ]
            # Updates outlive a month that is dropped, and mean nothing without it.
            whole = {identity_of(each) for each in versions if not each.update}
            snapshot.add_payments(each for each in versions if identity_of(each) in whole)
    snapshot.finish(for_sql=any(each.sql for each in schedules))


def _details(by: Requester, external_ids: set[str]) -> list[dict[str, Any]]:
    """What a hit keeps of these first records, which never change. It blocks, as the search does."""
    params = {"workspace": by.workspace.id, "ids": as_json(external_ids)}
    result = by.conn.pgconn.exec_(psycopg.AsyncClientCursor(by.conn).mogrify(SQL["details"], params).encode())
    if result.status != pq.ExecStatus.TUPLES_OK:
        raise psycopg.OperationalError(result.get_error_message())
    return msgspec.json.decode(result.get_value(0, 0) or b"[]", type=list[dict[str, Any]])


def _copy(conn: Connection, query: str, path: Path) -> None:
    """It blocks. psycopg's own loop costs several times as much for each row."""
    pgconn = conn.pgconn
    result: pq.abc.PGresult | None = pgconn.exec_(query.encode())
    if result and result.status == pq.ExecStatus.COPY_OUT:
        with path.open("wb", buffering=1 << 20) as file:
            read, write = pgconn.get_copy_data, file.write
            while (row := read(0))[0] > 0:
                write(row[1])
        result = pgconn.get_result()
        pgconn.get_result()
    if not result or result.status != pq.ExecStatus.COMMAND_OK:
        raise psycopg.OperationalError(pgconn.get_error_message())
