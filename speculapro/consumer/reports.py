"""A summary of each worker's metrics, left in PostgreSQL for `status` to read from any host."""

import os
import socket

import msgspec

from speculapro.base.telemetry import metrics as catalogue
from speculapro.base.telemetry.worker import Worker
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import as_json, load_queries

SQL = load_queries(__file__)
BEHIND_RECORDS = 1000

_TOTALS = {
    "lag": catalogue.LAG,
    "records": catalogue.RECORDS,
    "hits": catalogue.HITS,
    "alerts": catalogue.ALERTS,
    "rule_errors": catalogue.RULE_ERRORS,
    "unreadable": catalogue.UNREADABLE,
    "lost": catalogue.LOST,
    "inexact": catalogue.INEXACT,
    "retries": catalogue.RETRIES,
}


class WorkerStatus(msgspec.Struct, kw_only=True):
    host: str
    worker: int
    pid: int
    partitions: int = 0  # how many it owns; worked out by whoever reads the report
    lag: int = 0  # as the worker sees it; `status` asks Kafka instead
    records: int
    hits: int
    alerts: int
    rule_errors: int
    unreadable: int
    lost: int
    retries: int
    restarts: int
    batch_ms: int
    delay_ms: int
    cpu_s: float
    memory_mb: int
    error: str
    inexact: int = 0
    owned: list[int]


async def save(conn: Connection, role: str, worker: Worker, partitions: set[int], error: str) -> None:
    await conn.execute(SQL["save"], _identity(role) | {"report": _report(worker, partitions, error)})


async def save_console(conn: Connection, worker: Worker | None) -> None:
    """With the application's login. None withdraws the report."""
    await conn.execute(
        SQL["save_console"], _identity("console") | {"report": worker and _report(worker, set(), "")}
    )


def _report(worker: Worker, partitions: set[int], error: str) -> str:
    metrics = worker.metrics
    report = {column: int(metrics.total(metric)) for column, metric in _TOTALS.items()} | {
        "worker": worker.index,
        "owned": sorted(partitions),
        "restarts": worker.restarts,
        "delay_ms": round(metrics.mean(catalogue.DELAY) * 1000),
        "batch_ms": round(metrics.mean(catalogue.STEP_TIME, "total") * 1000),
        "cpu_s": round(metrics.total(catalogue.CPU), 1),
        "memory_mb": round(metrics.total(catalogue.MEMORY) / 1e6),
        "error": error[:500].replace("\0", ""),
    }
    return as_json(report)


async def withdraw(conn: Connection, role: str) -> None:
    await conn.execute(SQL["withdraw"], _identity(role))


async def recent(conn: Connection, role: str) -> list[WorkerStatus]:
    cursor = await conn.execute(SQL["recent"], [role])
    found = [{"host": host, "pid": pid, **report} for host, pid, report in await cursor.fetchall()]
    return sorted(
        msgspec.convert(found, list[WorkerStatus]), key=lambda each: (each.host, each.worker, each.pid)
    )


def _identity(role: str) -> dict[str, object]:
    return {"role": role, "host": socket.gethostname(), "pid": os.getpid()}
