"""An API worker's connections, and what it keeps at hand so that it can answer without PostgreSQL."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from uuid import UUID
from weakref import WeakKeyDictionary

import psycopg

from speculapro.api.answers import Cause, Refusal, unauthorised
from speculapro.api.outbox import Outbox
from speculapro.db.connect import Connection, Pool, use_workspace
from speculapro.db.sql import load_queries
from speculapro.features.connection import REDIS_ERRORS
from speculapro.features.connection import Connection as Redis
from speculapro.features.readings import Reading
from speculapro.features.store import FeatureStore, LeaseExpired
from speculapro.records.model import Record, Workspace
from speculapro.records.rates import Rates
from speculapro.settings import Settings
from speculapro.stream.presence import Presence
from speculapro.stream.setups import Prepared, Setups
from speculapro.telemetry import log
from speculapro.telemetry.metrics import DEGRADED, STORE_EMPTIED, Metrics
from speculapro.workspaces import keys, registry
from speculapro.workspaces.keys import Caller
from speculapro.workspaces.parties import PartyCache
from speculapro.workspaces.rates import load_rates

SQL = load_queries(__file__)
OUTAGES = (psycopg.Error, TimeoutError, LeaseExpired, *REDIS_ERRORS)
_RENEW_LEASE_S = 5.0
_INTACT_FOR_S = 0.25


class Backend:
    def __init__(
        self, settings: Settings, metrics: Metrics, pool: Pool, redis: Redis, outbox: Outbox
    ) -> None:
        self.settings = settings
        self.metrics = metrics
        self.outbox = outbox
        self.parties = PartyCache()
        self.prepared: dict[str, Prepared] = {}  # by name, for each workspace that has a key
        self.rates: dict[str, Rates] = {}
        self._pool = pool
        self._redis = redis
        self.store = FeatureStore(redis, settings.replay_ttl_s)
        self._presence = Presence(self.store)
        self._setups = Setups(settings.hash_key)
        self._callers: dict[bytes, Caller] = {}
        self._revisions: dict[str, int] = {}
        self._admitted: WeakKeyDictionary[Connection, UUID] = WeakKeyDictionary()
        self._loading_keys = asyncio.Lock()
        self._keys_loaded_at = 0.0
        self._lease, self._lease_taken_at = 0, float("-inf")
        self._intact_until: dict[Workspace, float] = {}
        self._throttle = log.Throttle()

    async def refresh(self) -> None:
        """Keeps loading and compiling out of the requests' time. Raises if a server is down."""
        try:
            await self._load_keys()
            async with self._pool.connection() as conn:
                for name in {caller.workspace_name for caller in self._callers.values()}:
                    await self.reload(conn, name)
        except psycopg.OperationalError:
            await self._pool.check()  # its other connections are probably dead too
            raise
        await self._redis.ping()
        await self._redis.confirm_primary()

    async def reload(self, conn: Connection, name: str) -> Prepared:
        """The workspace's setup and rates as they are now."""
        found = await registry.find_with_revision(conn, name)
        if found and found[1] != self._revisions.get(name):
            self._setups.forget(name)
            if prepared := await self._setups.get(conn, name):
                rates = await load_rates(conn, prepared.workspace)
                self.prepared[name], self.rates[name], self._revisions[name] = prepared, rates, found[1]
        return self.prepared[name]

    async def catch_up(self, caller: Caller) -> None:
        async with self.session(caller) as conn:
            await self.reload(conn, caller.workspace_name)

    def known_caller(self, key: str) -> Caller | None:
        """From memory. `confirm` shows whether the key has been revoked since."""
        caller = self._callers.get(keys.digest_of(key))
        return caller if caller and caller.workspace_name in self.prepared else None

    async def authenticate(self, key: str) -> Caller:
        """For a key that may have been created a moment ago."""
        await self._load_keys()
        if (caller := self._callers.get(keys.digest_of(key))) is None:
            raise unauthorised()
        await self.catch_up(caller)
        return caller

    async def confirm(self, conn: Connection, caller: Caller) -> Prepared:
        """Refuses a revoked key, and follows a rebuild."""
        row = await (await conn.execute(SQL["key_is_live"], [caller.digest])).fetchone()
        return await self.at_generation(conn, caller, row[0] if row else None)

    async def at_generation(self, conn: Connection, caller: Caller, generation: int | None) -> Prepared:
        """No generation means that the key was not found live."""
        if generation is None:
            self._callers.pop(caller.digest, None)
            raise unauthorised()
        prepared = self.prepared[caller.workspace_name]
        if prepared.workspace.generation == generation:
            return prepared
        self._revisions.pop(caller.workspace_name, None)
        return await self.reload(conn, caller.workspace_name)

    @asynccontextmanager
    async def session(self, caller: Caller) -> AsyncIterator[Connection]:
        """A connection on which row-level security admits only the caller's workspace."""
        async with self._pool.connection() as conn:
            admitted = self._admitted.pop(conn, None)  # unknown, if what follows is cancelled
            if admitted is None:
                await conn.execute(SQL["configure"])
            if admitted != caller.workspace_id:
                await use_workspace(conn, caller.workspace_id)
            self._admitted[conn] = caller.workspace_id
            yield conn

    async def count(self, prepared: Prepared, records: list[Record]) -> list[Reading | None]:
        """The stream releases the records, once it has committed them."""
        if (now := time.monotonic()) > self._lease_taken_at + _RENEW_LEASE_S:
            self._lease, self._lease_taken_at = await self.store.lease(), now
        return await self.store.apply(prepared.evaluator.plan, records, self._lease, settle_later=True)

    async def is_intact(self, conn: Connection, workspace: Workspace, readings: list[Reading | None]) -> bool:
        """Whether these readings came from whole tallies."""
        # In an emptied Redis every customer looks new, so a known one needs no check of its own.
        all_known = all(reading and reading.signals.has_previous_txn for reading in readings)
        if all_known and time.monotonic() < self._intact_until.get(workspace, 0.0):
            return True
        intact = await self._presence.is_intact(conn, workspace)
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
                async with self._pool.connection() as conn:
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
