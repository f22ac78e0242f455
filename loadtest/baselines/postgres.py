"""One indexed SQL aggregate per feature and record, on a private PostgreSQL.

It gets every advantage that keeps that shape: integer keys, covering indexes on a freshly vacuumed
table that fits in memory, a whole batch in one prepared statement, and a connection for each core.
"""

import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

import psutil
import psycopg

from loadtest.baselines import sql
from loadtest.recount import Recount
from loadtest.results import Result
from loadtest.usage import CpuMeter
from loadtest.workload import ABSENT, KINDS, STATUSES, Table, Workload
from speculapro.features.definitions import Feature
from speculapro.servers.postgres import start_postgres

BATCH = 500
CHECKED_RECORDS = 500
_TUNING = {
    "shared_buffers": f"{psutil.virtual_memory().total // 4 // 2**20}MB",
    "maintenance_work_mem": "512MB",
    "max_wal_size": "8GB",
    "jit": "off",
}
_TABLE = """
CREATE TABLE records (
    position bigint NOT NULL, at_ms bigint NOT NULL, amount_minor bigint NOT NULL,
    customer integer NOT NULL, account integer NOT NULL, counterparty integer, device integer,
    direction text NOT NULL, kind text NOT NULL, channel text NOT NULL, status text NOT NULL
)"""
_COVERED = "amount_minor, customer, account, counterparty, direction, kind, channel, status"
Connection = psycopg.Connection[tuple[Any, ...]]


def run(workload: Workload, features: Sequence[Feature], records: int, directory: Path) -> Result:
    start = workload.history + BATCH  # after one batch of warm-up
    table = workload.table(0, start + records)
    cores = len(os.sched_getaffinity(0))
    query = _query(features)
    with start_postgres(directory) as server:
        with psycopg.connect(server.superuser_url, autocommit=True) as conn:
            for name, value in _TUNING.items():
                conn.execute(f"ALTER SYSTEM SET {name} = '{value}'")
            version = conn.info.parameter_status("server_version")
        server.stop()
        server.start()
        connections = [psycopg.connect(server.superuser_url, autocommit=True) for _ in range(cores)]
        try:
            _load_history(connections[0], table.take(slice(workload.history)), features)
            _evaluate(connections, query, table.take(slice(workload.history, start)))
            meter, began = CpuMeter({"postgres": server.pids}), time.monotonic()
            rows = _evaluate(connections, query, table.take(slice(start, None)))
            seconds, cpu_us = time.monotonic() - began, meter.microseconds_each(records)
        finally:
            for conn in connections:
                conn.close()
    values = (
        (position, feature, value)
        for position, *row in rows[:: max(len(rows) // CHECKED_RECORDS, 1)]
        for feature, value in zip(features, row, strict=True)
    )
    check = sql.check_values(Recount(table), values)
    expected = int((~table.is_event[start:]).sum())
    check.expect(len(rows) == expected, f"{len(rows)} transactions were evaluated, not {expected}")
    return Result(
        setup={**asdict(workload), "features": len(features), "postgres": version, "connections": cores},
        records=records,
        seconds=round(seconds, 3),
        per_second=round(records / seconds),
        cpu_us=cpu_us,
        checks=[check],
    )


def _query(features: Sequence[Feature]) -> str:
    columns = []
    for feature in features:
        same_entity = " AND ".join(f"{key} = this.{key}" for key in sql.key_columns(feature.entity))
        columns.append(
            f"(SELECT {sql.aggregate(feature, sql.measured_column(feature))}::float8 FROM records"
            f" WHERE {same_entity} AND at_ms BETWEEN this.at_ms - {int(feature.window) * 1000} AND this.at_ms"
            f" AND {sql.condition(feature)})"
        )
    return (
        f"SELECT position, {', '.join(columns)} FROM records AS this"
        " WHERE position = ANY($1) AND direction <> 'event'"
    )


def _load_history(conn: Connection, history: Table, features: Sequence[Feature]) -> None:
    conn.execute(_TABLE)
    _insert(conn, history)
    conn.execute("ALTER TABLE records ADD PRIMARY KEY (position)")
    for entity in sorted({feature.entity for feature in features}):
        keys = sql.key_columns(entity)
        conn.execute(
            f"CREATE INDEX ON records ({', '.join(keys)}, at_ms) INCLUDE ({_COVERED})"
            f" WHERE {keys[-1]} IS NOT NULL"
        )
    conn.execute("VACUUM ANALYZE records")
    conn.execute("CHECKPOINT")


def _insert(conn: Connection, table: Table) -> None:
    with conn.cursor().copy("COPY records FROM STDIN") as copy:
        for first in range(0, len(table), 10_000):
            columns = (column.tolist() for column in table.take(slice(first, first + 10_000)).columns)
            for position, at_ms, _, *parties, kind, status, minor in zip(*columns, strict=True):
                known = [None if party == ABSENT else party for party in parties]
                copy.write_row((position, at_ms, minor, *known, *KINDS[kind][:3], STATUSES[status]))


def _evaluate(connections: list[Connection], query: str, table: Table) -> list[tuple[Any, ...]]:
    """Store each batch, then share its records among the connections."""

    def read(conn: Connection, positions: list[int]) -> list[tuple[Any, ...]]:
        return psycopg.RawCursor(conn).execute(query, [positions], prepare=True, binary=True).fetchall()

    rows: list[tuple[Any, ...]] = []
    with ThreadPoolExecutor(len(connections)) as pool:
        for first in range(0, len(table), BATCH):
            batch = table.take(slice(first, first + BATCH))
            _insert(connections[0], batch)
            shares = [batch.position[n :: len(connections)].tolist() for n in range(len(connections))]
            for share in pool.map(read, connections, shares):
                rows += share
    return rows
