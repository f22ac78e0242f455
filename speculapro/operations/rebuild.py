"""Restores a workspace's tallies and profiles from its stored records.

The next generation of keys is filled beside the one in use, in passes that each reach the stream's
progress. The last pass holds the stream's commits back, so the two generations meet at exactly one
place on the topic: everything before it has been counted here, and the stream counts the rest.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from uuid import UUID

import msgspec
import psycopg
from msgspec.structs import replace

from speculapro.base.errors import Conflict, Unavailable
from speculapro.base.settings import Settings
from speculapro.consumer import progress
from speculapro.consumer.rollback import noting_counted
from speculapro.consumer.switch import noting_switch
from speculapro.engine.presence import mark_written
from speculapro.engine.setup import REFRESH_S
from speculapro.features.histories import Past
from speculapro.features.plan import Plan
from speculapro.features.store import FeatureStore
from speculapro.records.model import StoredRecord, Workspace
from speculapro.services.kafka.admin import Admin, Topic
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.migrate import database
from speculapro.services.postgres.sql import load_queries
from speculapro.services.redis import RedisClient
from speculapro.workspace import audit, registry, stored_records
from speculapro.workspace.access.requester import Actor, Requester
from speculapro.workspace.parties.lookup import Imports, PartyCache, look_up
from speculapro.workspace.rules import deployment
from speculapro.workspace.rules.warm_up import mark_warm
from speculapro.workspace.stored_payments import find_past

_QUERIES = load_queries(__file__)
SQL = {name: text.replace("{candidates}", _QUERIES["candidates"]) for name, text in _QUERIES.items()}
DAYS = stored_records.REBUILD_DAYS
PERSISTER_PATIENCE_S = 30.0
_HELD_PATIENCE_S = 5.0  # while the stream is held back
_SMALL_PASS = 2000
_CACHED_PARTIES = 10_000
_NO_FLOOR = -(2**63)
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
    async with (
        database(settings.db_system_url, as_system=True) as conn,
        no_other_rebuild(conn, (await registry.find(conn, name)).id, name),
    ):
        workspace = await registry.find(conn, name)  # again: another rebuild may just have switched
        plan, admin = await load_plan(conn, _generation(workspace, +1)), Admin(settings)
        topic = admin.topic(settings.topic)
        async with aclosing(Replay(conn, settings, plan, days, on_progress, topic.identity)) as replay:
            return await _Rebuild(conn, admin, topic, replay).run(actor)


@asynccontextmanager
async def no_other_rebuild(conn: Connection, workspace_id: UUID, name: str) -> AsyncIterator[None]:
    lock = {"workspace": workspace_id}
    if await (await conn.execute(SQL["try_lock"], lock)).fetchone() != (True,):
        raise Conflict(f"{name} is already being rebuilt; wait for that to end")
    try:
        yield
    finally:
        with suppress(psycopg.Error):  # closing frees it too, but a moment later
            await conn.execute(SQL["unlock"], lock)


async def load_plan(conn: Connection, workspace: Workspace) -> Plan:
    rules = await deployment.load_running(conn, workspace)
    return Plan(
        workspace, [feature for each in rules for feature in each.rule.features_in(workspace).values()]
    )


def grace_s(settings: Settings) -> float:
    """For so long after a switch the stream may still write to the old keys, and a decision read them."""
    return REFRESH_S + settings.decision_deadline_s + 0.25


def _generation(workspace: Workspace, step: int) -> Workspace:
    return replace(workspace, generation=workspace.generation + step)


class Replay:
    """Counts stored records into the plan's generation, which nothing else uses yet."""

    def __init__(
        self,
        conn: Connection,
        settings: Settings,
        plan: Plan,
        days: int,
        report: OnProgress,
        topic_id: str = "",
        imports: Imports | None = None,
    ) -> None:
        redis = RedisClient(settings.redis)
        self.plan = plan
        self.store = FeatureStore(redis, settings.replay_ttl_s)
        self.counted = 0
        self.occurred_ms = 0  # the latest of those
        self._conn = conn
        self._workspace = plan.workspace
        self._report = report
        self._topic_id = topic_id
        self._replay_window = timedelta(seconds=settings.replay_ttl_s)
        # Marks for months of records would not fit in Redis, and nothing will ask about the old ones.
        self._releasing = FeatureStore(redis, 0.001)
        self._since = datetime.now(UTC) - timedelta(days=days)
        self._done: Offsets = {}
        self._floor = _NO_FLOOR  # no record that is still to be counted was stored by an earlier transaction
        self._epoch = redis.epoch
        self._parties_of = partial(
            look_up,
            conn,
            plan.workspace,
            cache=PartyCache(_CACHED_PARTIES),
            kinds=plan.party_kinds,
            imports=imports,
            read_only=True,
        )

    async def begin(self) -> None:
        await self.store.drop(self._workspace)  # what an interrupted run left
        await self.store.mark_present(self._workspace, _FILLING)

    async def aclose(self) -> None:
        await self.store.redis.close()

    async def is_undisturbed(self) -> bool:
        """False if Redis has lost data since `begin`, or restarted."""
        redis = self.store.redis
        await redis.confirm_primary()
        return redis.epoch == self._epoch and await self.store.is_present(self._workspace, _FILLING)

    async def count(self, upto: Offsets) -> int:
        """One pass: from where the last one ended to `upto`."""
        params = {
            "workspace": self._workspace.id,
            "topic_id": self._topic_id,
            "since": self._since,
            "floor": self._floor,
            "done": _by_partition(self._done),
            "upto": _by_partition(upto),
        }
        cursor = await self._conn.execute(stored_records.filled_in(SQL["survey"]), params, prepare=False)
        [(due, floor, stream_is_at)] = await cursor.fetchall()
        total = self.counted + due
        remembered_from_ms = (stream_is_at - self._replay_window).timestamp() * 1000
        self._report(self.counted, total)
        async with aclosing(stored_records.select(self._conn, self._workspace, SQL["due"], params)) as pages:
            async for page in pages:
                await self._apply(page, remembered_from_ms)
                self._report(self.counted, total)
        self._done, self._floor, self._releasing = upto, floor, self.store
        return int(due)

    async def _apply(self, page: list[StoredRecord], remembered_from_ms: float) -> None:
        records = [each.record for each in page]
        for record in records:
            record.backfill, record.update = True, 0  # the rest is as it came on the topic
            self.occurred_ms = max(self.occurred_ms, record.occurred_ms)
        if any(record.received_ms >= remembered_from_ms for record in records):
            self._releasing = self.store  # from here on, a record sent again must still be recognised
        [stored] = await find_past(self._conn, {self._workspace: records})
        past = Past(stored, lambda at: page[at].place)
        work = await self.store.begin(
            self.plan, records, await self.store.lease(), past=past, look_up=self._parties_of
        )
        await self.store.finish(work)
        await self._releasing.release_finished(work)
        self.counted += len(records)
        # Its caches would grow with the workspace, and a page seldom needs what the last one fetched.
        self.store = FeatureStore(self.store.redis, self._replay_window.total_seconds())


class _Rebuild:
    def __init__(self, conn: Connection, admin: Admin, topic: Topic, replay: Replay) -> None:
        self._conn = conn
        self._admin = admin
        self._topic = topic
        self._replay = replay
        self._next = replay.plan.workspace
        self._current = _generation(self._next, -1)

    async def run(self, actor: Actor) -> Rebuilt:
        await self._replay.store.drop(_generation(self._current, -1))  # of a rebuild interrupted at its end
        await self._replay.begin()
        while True:
            await self._catch_up()
            if await self._switch(actor):
                break
        await asyncio.sleep(grace_s(self._admin.settings))
        await self._replay.store.drop(self._current)
        return Rebuilt(self._replay.counted, self._next.generation)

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
            counted = await self._replay.count(upto)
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
            await self._replay.count(upto)
            done = await progress.read(conn, "stream", self._topic.identity)
            counted = [replace(each, next_offset=upto.get(number, 0)) for number, each in done.items()]
            noting = noting_counted(self._next, self._topic.identity, counted)
            switch = noting_switch(self._next, counted, self._replay.occurred_ms)
            await self._replay.store.redis.run([noting, switch])
            await mark_written(conn, self._replay.store, self._next)
            await self._require_undisturbed()
            await registry.switch_generation(conn, self._current)
            await mark_warm(conn, self._next, self._replay.plan.features)
            by, after = (
                Requester(conn, self._next, actor),
                Rebuilt(self._replay.counted, self._next.generation),
            )
            await audit.record(
                by, "workspace.rebuild", self._next.name, {"generation": self._current.generation}, after
            )
        return True

    async def _require_undisturbed(self) -> None:
        if not await self._replay.is_undisturbed():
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


def _by_partition(offsets: Offsets) -> list[int]:
    return [offsets.get(partition, 0) for partition in range(max(offsets, default=0) + 1)]
