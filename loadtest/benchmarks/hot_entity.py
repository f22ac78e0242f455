"""What a record costs the feature store as its counterparty grows from 1,000 to 1,000,000 transactions.

    python -m loadtest.benchmarks.hot_entity

At each size, a counterparty has that many payments, from as many as 50,000 customers, spread over 180 days.
Batches are then timed in which it appears once, or in every other record, or (for comparison) never.
"Cold" is a worker that has none of its pages cached, reading a single payment to it.
"""

import asyncio
import itertools
import random
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

import click
from redis import Redis

from speculapro.base.settings import RedisSettings
from speculapro.cli.output import print_rows
from speculapro.features.definitions import define
from speculapro.features.plan import Plan
from speculapro.features.store import FeatureStore
from speculapro.records.model import Counterparty, Record, Workspace
from speculapro.servers.redis import start_redis
from speculapro.services.redis import RedisClient

BATCH = 2000
BATCHES = 5
SPAN_MS = 180 * 86_400_000
FEATURES = [
    define(entity="counterparty", agg=agg, window=window)
    for agg in ("count", "sum", "distinct_customers")
    for window in ("10m", "1h", "24h", "30d")
] + [define(entity="counterparty", agg="stddev", window="180d")]


class Bench:
    def __init__(self, store: FeatureStore, redis: Redis) -> None:
        self._store, self._redis = store, redis
        self._plan = Plan(Workspace(id=uuid4(), name="bench", currency="GHS", exponent=2), FEATURES)
        self._random = random.Random(7)
        self._numbers = itertools.count()
        self._now_ms = 1_700_000_000_000

    def payments(self, names: list[str], step_ms: int) -> Iterator[Record]:
        for name in names:
            self._now_ms += step_ms
            yield Record(
                external_id=str(next(self._numbers)),
                direction="out",
                type=self._random.choice(("transfer", "merchant_payment", "bill_payment")),
                occurred_at=datetime.fromtimestamp(self._now_ms / 1000, UTC),
                occurred_ms=self._now_ms,
                received_ms=self._now_ms,
                customer=f"c-{self._random.randrange(50_000)}",
                amount_minor=self._random.randrange(100_000),
                counterparty=Counterparty(name or f"small-{self._random.randrange(50_000)}"),
            )

    async def grow(self, size: int) -> None:
        for start in range(0, size, 10_000):
            records = list(self.payments(["hot"] * min(10_000, size - start), SPAN_MS // size))
            await self._store.apply(self._plan, records, await self._store.lease())
            await self._store.release(self._plan.workspace, records)

    async def cost(self, names: list[str], batches: int, store: FeatureStore | None = None) -> str:
        """CPU in the worker and Redis together, and bytes in both directions, for one record."""
        store = store or self._store
        prepared = [list(self.payments(names, 10)) for _ in range(batches)]
        before = self._spent()
        for records in prepared:
            await store.apply(self._plan, records, await store.lease())
            await store.release(self._plan.workspace, records)
        seconds, size = ((b - a) / (batches * len(names)) for a, b in zip(before, self._spent(), strict=True))
        return f"{seconds * 1e6:,.0f} µs, {size / 1000:,.1f} kB"

    def _spent(self) -> tuple[float, float]:
        info = self._redis.info()
        seconds = time.process_time() + info["used_cpu_user"] + info["used_cpu_sys"]
        return seconds, info["total_net_input_bytes"] + info["total_net_output_bytes"]


async def measure(url: str, size: int) -> dict[str, object]:
    connection = RedisClient(RedisSettings(url=url))
    with Redis.from_url(url) as redis:
        redis.flushall()
        bench = Bench(FeatureStore(connection, replay_ttl_s=1), redis)
        await bench.grow(size)
        row: dict[str, object] = {
            "transactions": f"{size:,}",
            "cold": await bench.cost(["hot"], 1, FeatureStore(connection, replay_ttl_s=1)),
            "never": await bench.cost([""] * BATCH, BATCHES),
            "once a batch": await bench.cost(["hot"] + [""] * (BATCH - 1), BATCHES),
            "half of a batch": await bench.cost(["hot", ""] * (BATCH // 2), BATCHES),
        }
    await connection.close()
    return row


@click.command(help=__doc__)
@click.option("--largest", default=1_000_000, show_default=True)
def main(largest: int) -> None:
    with tempfile.TemporaryDirectory() as folder, start_redis(Path(folder), persistent=False) as server:
        sizes = [size for size in (1_000, 10_000, 100_000, 1_000_000) if size <= largest]
        rows = [asyncio.run(measure(server.url, size)) for size in sizes]
    print_rows(rows, list(rows[0]), "table")


if __name__ == "__main__":
    main()
