"""An API worker's connections, and what it keeps at hand so that it can answer without PostgreSQL."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TypeVar
from uuid import UUID
from weakref import WeakKeyDictionary

import psycopg

from speculapro.base.settings import Settings
from speculapro.base.telemetry import log
from speculapro.base.telemetry.metrics import DEGRADED, STORE_EMPTIED, Metrics
from speculapro.engine.prepared import Prepared
from speculapro.engine.presence import Presence
from speculapro.features.readings import Reading
from speculapro.features.store import LEASE_S, FeatureStore, LeaseExpired
from speculapro.records.model import Record, Workspace
from speculapro.records.party import Parties
from speculapro.roles.api.answers import Cause, unauthorised
from speculapro.roles.api.outbox import Outbox
from speculapro.roles.api.watch import StreamWatch
from speculapro.roles.api.workspaces import Workspaces
from speculapro.services.postgres.connect import Connection, Pool, borrow, use_workspace
from speculapro.services.postgres.sql import load_queries
from speculapro.services.redis import REDIS_ERRORS, RedisClient
from speculapro.web.problems import Refusal
from speculapro.workspace.access import keys
from speculapro.workspace.access.keys import Caller
from speculapro.workspace.parties.lookup import Imports, PartyCache, look_up
from speculapro.workspace.registry import StaleSetup

SQL = load_queries(__file__)
Result = TypeVar("Result")
OUTAGES = (psycopg.Error, TimeoutError, LeaseExpired, *REDIS_ERRORS)
_RENEW_LEASE_S = 5.0
_INTACT_FOR_S = 0.25
_CAUGHT_UP_FOR_S = 0.25


class Backend:
    def __init__(
        self, settings: Settings, metrics: Metrics, pool: Pool, redis: RedisClient, outbox: Outbox
    ) -> None:
        self.settings = settings
        self.metrics = metrics
        self.outbox = outbox
        self.workspaces = Workspaces(settings.hash_key)
        self._parties = PartyCache()
        self._pool = pool
        self._redis = redis
        self.store = FeatureStore(redis, settings.replay_ttl_s)
        # Only while Redis is sure to remember a stored record can it be read or sent without counting again.
        self.remembered_ms = (settings.replay_ttl_s - LEASE_S) * 1000
        self._presence = Presence(self.store)
        self._callers: dict[bytes, Caller] = {}
        self._admitted: WeakKeyDictionary[Connection, UUID] = WeakKeyDictionary()
        self._loading_keys = asyncio.Lock()
        self._keys_loaded_at = 0.0
        self._lease, self._lease_taken_at = 0, float("-inf")
        self._intact_until: dict[Workspace, float] = {}
        self._caught_up_epoch, self._caught_up_until = redis.epoch, 0.0
        self._watch = StreamWatch(self.store)
        self._throttle = log.Throttle()

    async def refresh(self) -> None:
        """Keeps loading out of the requests' time. Raises if a server is down."""
        try:
            await self._load_keys()
            async with borrow(self._pool) as conn:
                await self.workspaces.refresh(
                    conn, {caller.workspace_name for caller in self._callers.values()}
                )
        except psycopg.OperationalError:
            await self._pool.check()  # its other connections are probably dead too
            raise
        await self._redis.ping()
        await self._redis.confirm_primary()
        await self.outbox.check()

    async def check_caught_up(self) -> None:
        """Raises while Redis lacks its last writes. What is counted then would read too low for good."""
        epoch, started_at = self._redis.epoch, time.monotonic()
        try:
            async with borrow(self._pool) as conn:
                await self._watch.check(conn, self.outbox.topic)
        except REDIS_ERRORS:
            self._caught_up_until = 0.0
            raise
        self._caught_up_epoch, self._caught_up_until = epoch, started_at + _CAUGHT_UP_FOR_S

    async def prepare_next(self) -> bool:
        """Compile one workspace's rules, if any are waiting for it."""
        if loaded := self.workspaces.next_to_prepare():
            async with borrow(self._pool) as conn:
                await self.workspaces.prepare(conn, loaded)
        return loaded is not None

    async def catch_up(self, caller: Caller) -> None:
        async with self.session(caller) as conn:
            await self.workspaces.reload(conn, caller.workspace_name)

    def known_caller(self, key: str) -> Caller | None:
        """From memory. `confirm` shows whether the key has been revoked since."""
        caller = self._callers.get(keys.digest_of(key))
        return caller if caller and caller in self.workspaces else None

    async def authenticate(self, key: str) -> Caller:
        """For a key that may have been created a moment ago."""
        await self._load_keys()
        if (caller := self._callers.get(keys.digest_of(key))) is None:
            raise unauthorised()
        await self.catch_up(caller)
        return caller

    async def confirm(self, conn: Connection, caller: Caller) -> Workspace:
        """Refuses a revoked key, and follows a rebuild."""
        row = await (await conn.execute(SQL["key_is_live"], [caller.digest])).fetchone()
        return await self.at_generation(conn, caller, row[0] if row else None)

    async def at_generation(self, conn: Connection, caller: Caller, generation: int | None) -> Workspace:
        """No generation means that the key was not found live."""
        if generation is None:
            self._callers.pop(caller.digest, None)
            raise unauthorised()
        loaded = self.workspaces[caller]
        if loaded.workspace.generation != generation:
            loaded = await self.workspaces.reload(conn, caller.workspace_name)
        return loaded.workspace

    @asynccontextmanager
    async def session(self, caller: Caller) -> AsyncIterator[Connection]:
        """A connection on which row-level security admits only the caller's workspace."""
        async with borrow(self._pool) as conn:
            admitted = self._admitted.pop(conn, None)  # unknown, if what follows is cancelled
            if admitted is None:
                await conn.execute(SQL["configure"])
            if admitted != caller.workspace_id:
                await use_workspace(conn, caller.workspace_id)
            self._admitted[conn] = caller.workspace_id
            yield conn

    async def look_up(
        self, caller: Caller, prepared: Prepared, records: Sequence[Record], imports: Imports | None = None
    ) -> Parties:
        """Those that real-time rules read. The stream notes the sightings of the others."""
        workspace, kinds = prepared.workspace, prepared.evaluator.realtime_party_kinds
        if not kinds:
            return {}
        async with self.session(caller) as conn:
            return await look_up(conn, workspace, records, self._parties, kinds=kinds, imports=imports)

    async def with_setup(self, caller: Caller, work: Callable[[Prepared], Awaitable[Result]]) -> Result:
        """Does the work again if a rebuild switched meanwhile."""
        while True:
            if (prepared := self.workspaces.at_hand(caller)) is None:
                async with self.session(caller) as conn:
                    prepared = await self.workspaces.prepared(conn, caller)
            with suppress(StaleSetup):
                return await work(prepared)

    async def read(
        self, caller: Caller, records: Sequence[Record], prepared: Prepared, *, count: bool
    ) -> tuple[list[Reading | None], bool]:
        """Each record's reading, and whether the tallies are whole. Call it through `with_setup`.

        Count only what Kafka has: the stream releases the records, once it has committed them.
        """
        plan, lease = prepared.evaluator.plan, await self._fresh_lease()
        if self._redis.epoch != self._caught_up_epoch or time.monotonic() > self._caught_up_until:
            await self.check_caught_up()
        everything = tuple(range(len(plan.features)))

        async def parties_of(counted: Sequence[Record]) -> Parties:
            async with self.session(caller) as conn:
                return await look_up(conn, plan.workspace, counted, self._parties, kinds=plan.party_kinds)

        if count:
            work = await self.store.begin(plan, records, lease, look_up=parties_of, one_by_one=True)
            # The stream reuses these values, which lack whatever it has yet to read.
            doubts = dict.fromkeys(range(len(records)), everything) if self._watch.is_behind else None
            readings = await self.store.finish(work, doubts, settle_later=True)
        else:
            readings = await self.store.preview(plan, records, parties_of)
        if await self._is_intact(caller, prepared.workspace, readings):
            return readings, True
        # A rebuild deletes the tallies that it replaces, which looks like their loss.
        async with self.session(caller) as conn:
            await self.confirm(conn, caller)
        if self.workspaces.at_hand(caller) is not prepared:
            raise StaleSetup(caller.workspace_name)
        for reading in filter(None, readings):
            reading.inexact = everything
        return readings, False

    async def _fresh_lease(self) -> int:
        if (now := time.monotonic()) > self._lease_taken_at + _RENEW_LEASE_S:
            self._lease, self._lease_taken_at = await self.store.lease(), now
        return self._lease

    async def _is_intact(self, caller: Caller, workspace: Workspace, readings: list[Reading | None]) -> bool:
        # In an emptied Redis every customer looks new, so a known one needs no check of its own.
        all_known = all(reading and reading.signals.has_previous_txn for reading in readings)
        if all_known and time.monotonic() < self._intact_until.get(workspace, 0.0):
            return True
        async with self.session(caller) as conn:
            intact = not await self._presence.emptied(conn, [workspace])
        self._intact_until[workspace] = time.monotonic() + _INTACT_FOR_S if intact else 0.0
        self.metrics.set(STORE_EMPTIED, not intact, workspace.name)
        return intact

    def note_degraded(self, caller: Caller, reason: Cause, error: object) -> None:
        self.metrics.add(DEGRADED, 1, reason)
        self.warn(caller, "api: degraded answer", reason, reason=reason, err=error)

    def warn(self, caller: Caller, message: str, kind: str = "", **fields: object) -> None:
        """Each kind of each message is logged once in a while."""
        if self._throttle.allows((caller.workspace_name, message, kind)):
            log.warn(message, tenant=caller.workspace_name, **fields)

    async def _load_keys(self) -> None:
        """One query at a time, however many unknown keys arrive."""
        asked_at = time.monotonic()
        async with self._loading_keys:
            if self._keys_loaded_at < asked_at:
                started_at = time.monotonic()
                async with borrow(self._pool) as conn:
                    self._callers = await keys.live_keys(conn)
                self._keys_loaded_at = started_at


def unavailable(what: str, **details: object) -> Refusal:
    return Refusal(503, "unavailable", f"{what}; send the same request again", **details)


def cause_of(outage: BaseException) -> Cause:
    if isinstance(outage, TimeoutError):
        return "deadline"
    if isinstance(outage, psycopg.Error):
        return "postgres"
    return "redis" if isinstance(outage, OUTAGES) else "error"
