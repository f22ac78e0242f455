"""The workspaces of a run, with their rules and parties."""

import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from uuid import UUID

import msgspec
import numpy as np

from loadtest.messages import table_payloads
from loadtest.workload import COUNTRY, CURRENCY, Table
from speculapro.base.settings import Settings
from speculapro.features.plan import Plan
from speculapro.features.store import FeatureStore
from speculapro.records import wire
from speculapro.records.model import Record, Workspace
from speculapro.records.normalise import Normaliser
from speculapro.rules.definition import Rule
from speculapro.services.kafka.admin import Topic
from speculapro.services.postgres.connect import connect, workspace_transaction
from speculapro.services.postgres.migrate import check_hash_key, require_current
from speculapro.services.redis import RedisClient
from speculapro.workspace import registry
from speculapro.workspace.access.requester import Actor, Requester
from speculapro.workspace.parties import lookup
from speculapro.workspace.rules import deployment

_PARTIES_AT_ONCE = 20_000


class Tenants:
    """With a `run_id` the workspaces are new ones. Without, their IDs are those of saved history."""

    def __init__(self, settings: Settings, count: int, rules: Sequence[Rule], run_id: str | None) -> None:
        self.settings = settings
        self.rules = rules
        self.workspaces = [_workspace(number, run_id) for number in range(count)]
        self.names = [workspace.name for workspace in self.workspaces]
        self.plans = [
            Plan(workspace, [each for rule in rules for each in rule.features_in(workspace).values()])
            for workspace in self.workspaces
        ]
        self._normalisers = [Normaliser(workspace, settings.hash_key) for workspace in self.workspaces]

    def records(self, table: Table, history: int = 0) -> Iterator[tuple[Plan, list[Record]]]:
        """Each workspace's share of the table, as a worker would read it."""
        now_ms = int(time.time() * 1000)
        for number, (plan, normaliser) in enumerate(zip(self.plans, self._normalisers, strict=True)):
            payloads = table_payloads(table.take(table.workspace == number), self.names, history)
            if records := [normaliser.record(wire.parse(payload), now_ms) for payload in payloads]:
                yield plan, records

    async def create(self, history: Table) -> None:
        """Store the workspaces, deploy the rules, and give PostgreSQL the parties of the history."""
        actor = Actor(reason="load test")
        async with await connect(self.settings.db_system_url) as conn:
            await require_current(conn)
            await check_hash_key(conn, self.settings.hash_key)
            for workspace in self.workspaces:
                async with workspace_transaction(conn, workspace.id):
                    await conn.execute(registry.SQL["create"], msgspec.structs.asdict(workspace))
                await deployment.apply(Requester(conn, workspace, actor), self.rules, "active")
            firsts = _first_sightings(history)
            for start in range(0, len(firsts), _PARTIES_AT_ONCE):
                for plan, records in self.records(firsts.take(slice(start, start + _PARTIES_AT_ONCE))):
                    await lookup.look_up(conn, plan.workspace, records)

    @asynccontextmanager
    async def store(self, replay_ttl_s: int | None = None) -> AsyncIterator[FeatureStore]:
        redis = RedisClient(self.settings.redis)
        try:
            yield FeatureStore(redis, replay_ttl_s or self.settings.replay_ttl_s)
        finally:
            await redis.close()

    async def drop_tallies(self, topic: Topic) -> None:
        async with self.store() as store:
            for workspace in self.workspaces:
                await store.drop(workspace)
            of_topic = [key async for key in store.redis.keys(f"sp*:stream:*:{topic.identity}")]
            await store.redis.run([("UNLINK", key) for key in of_topic])


def _workspace(number: int, run_id: str | None) -> Workspace:
    if run_id:
        return registry.define(f"loadtest-{run_id}-{number}", currency=CURRENCY, country=COUNTRY)
    workspace = registry.define(f"loadtest-{number}", currency=CURRENCY, country=COUNTRY)
    return msgspec.structs.replace(workspace, id=UUID(int=number + 1))


def _first_sightings(table: Table) -> Table:
    counterparty = table.counterparty.astype(np.int64) << 16 | table.workspace
    firsts = [np.unique(party, return_index=True)[1] for party in (table.account, counterparty)]
    return table.take(np.union1d(*firsts))
