"""A seeded week of a mobile-money network, stored straight into PostgreSQL, for the scheduled rules."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
import psutil
import psycopg
from numpy.typing import NDArray

from speculapro.base.settings import Settings, from_mapping
from speculapro.detection import leases
from speculapro.detection.attempt import attempt
from speculapro.records.model import Workspace
from speculapro.rules.definition import Rule
from speculapro.servers.postgres import start_postgres
from speculapro.services.postgres.connect import connect
from speculapro.services.postgres.migrate import migrate
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import registry
from speculapro.workspace.access.requester import SYSTEM, Requester
from speculapro.workspace.rules import deployment
from speculapro.workspace.rules.schedules import Run

SQL = load_queries(__file__)
PAYMENTS_EACH = 10
CONTACTS = 8
NEIGHBOURHOOD = 500  # most contacts are this near, so that people know each other's contacts
TYPES = ("transfer", "cash_in", "cash_out", "merchant_payment", "bill_payment")
_SHARES = (0.4, 0.2, 0.2, 0.15, 0.05)
_CUSTOMERS_EACH = {"agent": 200, "merchant": 50, "biller": 10_000}
Column = NDArray[np.int64]


class Payments(NamedTuple):
    """In order of time. Parties below `customers` are customers, and the others are outside."""

    customers: int
    segments: list[str]  # of the parties outside
    payer: Column
    payee: Column
    ms: Column  # before the end
    minor: Column
    type: Column
    label: Column  # -1 for an ordinary payment

    def with_more(self, **more: Any) -> "Payments":
        joined = {name: np.concatenate([getattr(self, name), values]) for name, values in more.items()}
        order = np.argsort(-joined["ms"], kind="stable")
        return self._replace(**{name: values[order] for name, values in joined.items()})  # type: ignore[arg-type]


def ordinary(count: int, span: timedelta, median: float, seed: int = 1) -> Payments:
    rng, customers = np.random.default_rng(seed), count // PAYMENTS_EACH
    activity = rng.lognormal(0, 0.7, customers)
    own = rng.choice(customers, count, p=activity / activity.sum())
    kind = rng.choice(len(TYPES), count, p=_SHARES)
    near = (np.arange(customers)[:, None] + rng.integers(1, NEIGHBOURHOOD, (customers, CONTACTS))) % customers
    contacts = np.where(rng.random(near.shape) < 0.8, near, rng.integers(0, customers, near.shape))
    other, segments = contacts[own, rng.integers(0, CONTACTS, count)], list[str]()
    for (segment, each), kinds in zip(_CUSTOMERS_EACH.items(), ((1, 2), (3,), (4,)), strict=True):
        chosen, many = np.isin(kind, kinds), max(1, customers // each)
        local = (own[chosen] // each + rng.integers(0, 3, chosen.sum())) % many
        other[chosen] = customers + len(segments) + local
        segments += [segment] * many
    is_in = (kind == TYPES.index("cash_in")) | ((kind == 0) & (rng.random(count) < 0.5))  # contacts pay back
    return Payments(
        customers,
        segments,
        payer=np.where(is_in, other, own),
        payee=np.where(is_in, own, other),
        ms=np.sort(rng.integers(0, span // timedelta(milliseconds=1), count))[::-1],
        minor=np.ceil(rng.lognormal(np.log(median), 1.3, count)).astype(np.int64) * 100,
        type=kind,
        label=np.full(count, -1),
    )


@dataclass
class Timed:
    seconds: float
    peak_mb: int
    runs: list[Run]


@dataclass
class Database:
    settings: Settings
    folder: Path
    superuser_url: str  # to load in bulk, past the triggers

    def store(self, name: str, payments: Payments) -> Workspace:
        """A transfer between two customers is two records. The last payment is made now."""
        workspace, end = asyncio.run(self._create(name)), datetime.now(UTC)
        with duckdb.connect() as db, psycopg.connect(self.superuser_url, autocommit=True) as conn:
            columns = {name: np.ascontiguousarray(getattr(payments, name)) for name in Payments._fields[2:]}
            db.register("payments", columns | {"number": np.arange(len(payments.ms))})
            db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            given = {"workspace": workspace.id, "end": end, "customers": payments.customers}
            for year, month in {
                (at.year, at.month) for at in (end - timedelta(days=days) for days in range(40))
            }:
                conn.execute("SELECT add_record_month(%s, %s)", [year, month])
            # A run reads nothing that the triggers or these indexes keep, and they slow the storing.
            conn.execute("SET session_replication_role = replica")
            for kind in ("customer", "account", "counterparty", "device"):
                conn.execute(f"DROP INDEX IF EXISTS records_by_{kind}")
            for table, more in (("records", {"types": TYPES}), ("parties", {"segments": payments.segments})):
                path = self.folder / f"{table}.csv"
                db.execute(f"COPY ({SQL[table]}) TO '{path}'", given | more)
                with path.open("rb") as file:
                    header = file.readline().decode()
                    with conn.cursor().copy(f"COPY {table} ({header}) FROM STDIN (FORMAT csv)") as copy:
                        while chunk := file.read(1 << 20):
                            copy.write(chunk)
                path.unlink()
            conn.execute("VACUUM ANALYZE")
            conn.execute("CHECKPOINT")
        return workspace

    async def _create(self, name: str) -> Workspace:
        async with await connect(self.settings.db_url) as conn:
            return await registry.create(conn, SYSTEM, registry.define(name, currency="USD"))

    def run(self, workspace: Workspace, rules: Sequence[Rule], memory_mb: int = 1024) -> Timed:
        """From the claim to the committed alerts, as a worker does it."""
        return asyncio.run(self._run(replace(self.settings, rule_memory_mb=memory_mb), workspace, rules))

    @staticmethod
    async def _run(settings: Settings, workspace: Workspace, rules: Sequence[Rule]) -> Timed:
        async with await connect(settings.db_system_url) as conn:
            await deployment.apply(Requester(conn, workspace), rules, "active")
            before, peak, started = set(psutil.Process().children(recursive=True)), 0, time.monotonic()
            running = asyncio.create_task(attempt(settings, await leases.claim(conn, workspace.id)))
            while not (await asyncio.wait([running], timeout=0.1))[0]:
                peak = max([peak, *map(_peak_bytes, set(psutil.Process().children()) - before)])
            return Timed(time.monotonic() - started, peak >> 20, running.result())


def _peak_bytes(process: psutil.Process) -> int:
    """The kernel's own high-water mark, which no sampling can miss."""
    try:
        status = Path(f"/proc/{process.pid}/status").read_text()
    except OSError:
        return 0
    return 1024 * int(status.partition("VmHWM:")[2].split()[0]) if "VmHWM:" in status else 0


@contextmanager
def private_database(folder: Path) -> Iterator[Database]:
    with start_postgres(folder) as server:
        settings = from_mapping(server.env)
        asyncio.run(_migrate(settings))
        yield Database(settings, folder, server.superuser_url)


async def _migrate(settings: Settings) -> None:
    async with await connect(settings.db_admin_url) as conn:
        await migrate(conn)
