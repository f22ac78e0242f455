"""Restores a workspace's tallies and profiles from its stored records.

The next generation of keys is filled beside the one in use, in passes that each reach the stream's
progress. The last pass holds the stream's commits back, so the two generations meet at exactly one
place on the topic: everything before it has been counted here, and the stream counts the rest.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing, suppress
from datetime import UTC, datetime, timedelta
from functools import partial

import msgspec
import psycopg
from msgspec.structs import replace

from speculapro.base.errors import Conflict, Unavailable
from speculapro.base.settings import Settings
from speculapro.consumer import progress
from speculapro.consumer.rollback import noting_counted
from speculapro.engine.presence import mark_written
from speculapro.engine.setup import REFRESH_S
from speculapro.features.histories import Past
from speculapro.features.plan import Plan
from speculapro.features.store import FeatureStore
from speculapro.records.model import StoredRecord, Workspace
from speculapro.services.kafka.admin import Admin
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.migrate import database
from speculapro.services.postgres.sql import load_queries
from speculapro.services.redis import RedisClient
from speculapro.workspace import audit, registry, stored_records
from speculapro.workspace.access.requester import Actor, Requester
from speculapro.workspace.parties.lookup import PartyCache, look_up
from speculapro.workspace.rules import deployment
from speculapro.workspace.rules.warm_up import mark_warm
from speculapro.workspace.stored_payments import find_past

_QUERIES = load_queries(__file__)
SQL = {name: text.replace("{candidates}", _QUERIES["candidates"]) for name, text in _QUERIES.items()}
DAYS = 192
PERSISTER_PATIENCE_S = 30.0
_HELD_PATIENCE_S = 5.0  # while the stream is held back
_SMALL_PASS = 2000
_FILLING = b"filling"  # the usual mark comes last, so that it is gone if Redis loses the last writes

Offsets = dict[int, int]
OnProgress = Callable[[int, int], None]  # records counted, and records known of so far


class Rebuilt(msgspec.Struct):
    records: int
    generation: int


async def rebuild(
    settings: Settings, actor: Actor, name: str, days: int = DAYS, on_progress: OnProgress = lambda *_: None
) -> Rebuilt:
    settings.require("SP_DB_URL", "SP_KAFKA_BROKERS", "SP_REDIS_URL")
    async with database(settings.db_system_url, as_system=True) as conn:
        lock = {"workspace": (await registry.find(conn, name)).id}
        if await (await conn.execute(SQL["try_lock"], lock)).fetchone() != (True,):
            raise Conflict(f"{name} is already being rebuilt; wait for that to end")
        workspace = await registry.find(conn, name)  # again: another rebuild may just have switched
        rules = await deployment.load_running(conn, workspace)
        features = [feature for each in rules for feature in each.rule.features_in(workspace).values()]
        plan, redis = Plan(_generation(workspace, +1), features), RedisClient(settings.redis)
        try:
            return await _Rebuild(conn, redis, settings, plan, days, on_progress).run(actor)
        finally:
            await redis.close()
            with suppress(psycopg.Error):  # closing frees it too, but a moment later
                await conn.execute(SQL["unlock"], lock)


def _generation(workspace: Workspace, step: int) -> Workspace:
    return replace(workspace, generation=workspace.generation + step)


class _Rebuild:
    def __init__(
        self,
        conn: Connection,
        redis: RedisClient,
        settings: Settings,
        plan: Plan,
        days: int,
        report: OnProgress,
    ) -> None:
        self._conn = conn
        self._redis = redis
        self._plan = plan
        self._next = plan.workspace
        self._current = _generation(plan.workspace, -1)
        self._report = report
        self._admin = Admin(settings)
        self._topic = self._admin.topic(settings.topic)
        self._replay_window = timedelta(seconds=settings.replay_ttl_s)
        self._store = FeatureStore(redis, settings.replay_ttl_s)
        # Marks for months of records would not fit in Redis, and nothing will ask about the old ones.
        self._releasing = FeatureStore(redis, 0.001)
        # Until then the stream may still write to the old keys, and a decision may still read them.
        self._grace_s = REFRESH_S + settings.decision_deadline_s + 0.25
        self._since = datetime.now(UTC) - timedelta(days=days)
        self._done: Offsets = {}
        self._floor = 0  # no record that is still to be counted was stored by an earlier transaction
        self._counted = 0
        self._epoch = redis.epoch
        self._parties_of = partial(
            look_up, conn, self._next, cache=PartyCache(), kinds=plan.party_kinds, read_only=True
        )

    async def run(self, actor: Actor) -> Rebuilt:
        for leftover in (self._next, _generation(self._current, -1)):  # of an interrupted rebuild
            await self._store.drop(leftover)
        await self._store.mark_present(self._next, _FILLING)
        while True:
            await self._catch_up()
            if await self._switch(actor):
                break
        await asyncio.sleep(self._grace_s)
        await self._store.drop(self._current)
        return Rebuilt(self._counted, self._next.generation)

    async def _catch_up(self) -> None:
        """Repeat until little is left, or until traffic comes as fast as it is counted."""
        previous = float("inf")
        while True:
            upto = await self._offsets("stream")
            if behind := await self._await_persister(upto, PERSISTER_PATIENCE_S, while_moving=True):
                raise Unavailable(
                    f"{behind:,} records that the stream has counted are not stored yet, and nothing is"
                    " storing them; run `speculapro-supervisor --role persist`, then rebuild again"
                )
            counted = await self._count(upto)
            if counted <= _SMALL_PASS or counted >= previous:
                return
            previous = counted

    async def _switch(self, actor: Actor) -> bool:
        conn = self._conn
        async with conn.transaction():
            await conn.execute(SQL["limit_idling"])
            await registry.lock_generation(conn, self._current)
            upto = await self._offsets("stream")
            if await self._await_persister(upto, _HELD_PATIENCE_S, while_moving=False):
                return False
            await self._count(upto)
            done = await progress.read(conn, "stream", self._topic.identity)
            counted = [replace(each, next_offset=upto.get(number, 0)) for number, each in done.items()]
            await self._redis.run([noting_counted(self._next, self._topic.identity, counted)])
            await mark_written(conn, self._store, self._next)
            await self._require_undisturbed()
            await registry.switch_generation(conn, self._current)
            await mark_warm(conn, self._next, self._plan.features)
            by, after = Requester(conn, self._next, actor), Rebuilt(self._counted, self._next.generation)
            await audit.record(
                by, "workspace.rebuild", self._next.name, {"generation": self._current.generation}, after
            )
        return True

    async def _require_undisturbed(self) -> None:
        await self._redis.confirm_primary()
        if self._redis.epoch != self._epoch or not await self._store.is_present(self._next, _FILLING):
            raise Unavailable(
                "Redis lost data during the rebuild, or restarted, so nothing was switched; rebuild again"
            )
        if self._admin.topic(self._topic.name).identity != self._topic.identity:
            raise Unavailable(
                "the topic was recreated during the rebuild, so nothing was switched; rebuild again"
            )

    async def _offsets(self, role: str) -> Offsets:
        return await progress.next_offsets(self._conn, role, self._topic.identity)

    async def _await_persister(self, upto: Offsets, patience_s: float, *, while_moving: bool) -> int:
        """Returns how many records before `upto` it still had to store when patience ran out."""
        deadline, previous = time.monotonic() + patience_s, None
        while True:
            persisted = await self._offsets("persist")
            behind = sum(max(0, end - persisted.get(partition, 0)) for partition, end in upto.items())
            if while_moving and behind != previous:
                deadline, previous = time.monotonic() + patience_s, behind
            if not behind or time.monotonic() > deadline:
                return behind
            await asyncio.sleep(0.05)

    async def _count(self, upto: Offsets) -> int:
        """One pass: from where the last one ended to `upto`."""
        params = {
            "workspace": self._next.id,
            "topic_id": self._topic.identity,
            "since": self._since,
            "floor": self._floor,
            "done": _by_partition(self._done),
            "upto": _by_partition(upto),
        }
        cursor = await self._conn.execute(stored_records.filled_in(SQL["survey"]), params, prepare=False)
        [(due, floor, stream_is_at)] = await cursor.fetchall()
        total = self._counted + due
        remembered_from_ms = (stream_is_at - self._replay_window).timestamp() * 1000
        self._report(self._counted, total)
        async with aclosing(stored_records.select(self._conn, self._next, SQL["due"], params)) as pages:
            async for page in pages:
                await self._apply(page, remembered_from_ms)
                self._report(self._counted, total)
        self._done, self._floor, self._releasing = upto, floor, self._store
        return int(due)

    async def _apply(self, page: list[StoredRecord], remembered_from_ms: float) -> None:
        records = [each.record for each in page]
        for record in records:
            record.backfill, record.update = True, 0  # the rest is as it came on the topic
        if any(record.received_ms >= remembered_from_ms for record in records):
            self._releasing = self._store  # from here on, a record sent again must still be recognised
        [stored] = await find_past(self._conn, {self._next: records})
        past = Past(stored, lambda at: page[at].place)
        work = await self._store.begin(
            self._plan, records, await self._store.lease(), past=past, look_up=self._parties_of
        )
        await self._store.finish(work)
        await self._releasing.release_finished(work)
        self._counted += len(records)


def _by_partition(offsets: Offsets) -> list[int]:
    return [offsets.get(partition, 0) for partition in range(max(offsets, default=0) + 1)]
