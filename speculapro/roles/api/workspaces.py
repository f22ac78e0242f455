"""What an API worker keeps of each workspace that has a key, and when it loads that again."""

import asyncio
import time
from collections import defaultdict
from dataclasses import dataclass

import psycopg

from speculapro.base.telemetry import log
from speculapro.engine.prepared import Prepared, Setups
from speculapro.records.model import Workspace
from speculapro.records.normalise import Normaliser
from speculapro.records.rates import Rates
from speculapro.roles.api.answers import unauthorised
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import registry
from speculapro.workspace.access.keys import Caller
from speculapro.workspace.reference.rates import load_rates

SQL = load_queries(__file__)
_RETRY_AFTER_S = 5.0


class NotLoaded(Exception):
    """A workspace's rules could not be loaded."""


@dataclass
class Loaded:
    """The first four are quick to load, and enough to take records. Compiling the rules is slow."""

    workspace: Workspace
    revision: int
    normaliser: Normaliser
    rates: Rates
    setups: Setups
    prepared: Prepared | None = None
    prepared_revision: int | None = None
    failure: str = ""
    tried_at: float = 0.0
    retry_at: float = 0.0

    @property
    def needs_preparing(self) -> bool:
        return self.prepared_revision != self.revision and time.monotonic() >= self.retry_at


class Workspaces:
    def __init__(self, hash_key: bytes) -> None:
        self._hash_key = hash_key
        self._loaded: dict[str, Loaded] = {}
        self._reloading: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._preparing: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._throttle = log.Throttle(60)

    def __contains__(self, caller: Caller) -> bool:
        loaded = self._loaded.get(caller.workspace_name)
        return loaded is not None and loaded.workspace.id == caller.workspace_id

    def __getitem__(self, caller: Caller) -> Loaded:
        return self._loaded[caller.workspace_name]

    async def refresh(self, conn: Connection, names: set[str]) -> None:
        """One query, however many workspaces there are, and a few more for each that has changed."""
        for name, workspace_id, revision in await (
            await conn.execute(SQL["versions"], [list(names)])
        ).fetchall():
            loaded = self._loaded.get(name)
            if loaded is None or (loaded.workspace.id, loaded.revision) != (workspace_id, revision):
                try:
                    await self.reload(conn, name)
                except psycopg.OperationalError:
                    raise
                except Exception as error:
                    self._report(name, error)

    async def reload(self, conn: Connection, name: str) -> Loaded:
        """The workspace and its rates as they are now. Its rules follow with `prepare`."""
        async with self._reloading[name]:  # or a slower read would pass for a step back
            if (found := await registry.find_with_revision(conn, name)) is None:
                raise unauthorised()
            (workspace, revision), old = found, self._loaded.get(name)
            if old and (old.workspace, old.revision) == found:
                return old
            rates, normaliser = await load_rates(conn, workspace), Normaliser(workspace, self._hash_key)
            if old and old.workspace.id == workspace.id and old.revision < revision:
                old.workspace, old.revision, old.normaliser, old.rates = (
                    workspace,
                    revision,
                    normaliser,
                    rates,
                )
                old.retry_at = 0.0
            else:
                # In a restored database a rule's or a list's version number may name other content.
                self._loaded[name] = Loaded(workspace, revision, normaliser, rates, Setups(self._hash_key))
            return self._loaded[name]

    def next_to_prepare(self) -> Loaded | None:
        """A change to rules that are in use comes before those that nobody has asked for yet."""
        waiting = (each for each in self._loaded.values() if each.needs_preparing)
        return min(waiting, key=lambda each: (each.prepared is None, each.tried_at), default=None)

    async def prepare(self, conn: Connection, loaded: Loaded) -> None:
        """Load and compile the rules. Only an outage raises."""
        name = loaded.workspace.name
        async with self._preparing[name]:
            if not loaded.needs_preparing:
                return
            revision, loaded.tried_at = loaded.revision, time.monotonic()
            loaded.setups.forget(name)
            try:
                if (prepared := await loaded.setups.get(conn, name)) is None:
                    raise NotLoaded("the workspace is gone")
            except Exception as error:
                if conn.broken:
                    raise
                loaded.failure, loaded.retry_at = log.describe(error), time.monotonic() + _RETRY_AFTER_S
                self._report(name, error)
            else:
                loaded.prepared, loaded.prepared_revision, loaded.failure = prepared, revision, ""

    def at_hand(self, caller: Caller) -> Prepared | None:
        """Rules that a change has just replaced will do for a moment. Another generation's will not."""
        loaded = self[caller]
        prepared = loaded.prepared
        if prepared and not loaded.failure and prepared.workspace.generation >= loaded.workspace.generation:
            return prepared
        return None

    async def prepared(self, conn: Connection, caller: Caller) -> Prepared:
        if self.at_hand(caller) is None:
            await self.prepare(conn, self[caller])
        if prepared := self.at_hand(caller):
            return prepared
        raise NotLoaded(f"the rules could not be loaded: {self[caller].failure}")

    def _report(self, name: str, error: Exception) -> None:
        if self._throttle.allows(name):
            log.error("api: a workspace could not be loaded", tenant=name, err=error)
