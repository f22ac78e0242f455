"""What evaluation needs to know of a workspace, cached and kept fresh."""

import time
from collections.abc import Callable, Iterable, Mapping

import msgspec

from speculapro.names.watchlist import Watchlists
from speculapro.records.model import Workspace
from speculapro.rules.definition import RunningRule
from speculapro.rules.unloadable import Unloadable
from speculapro.services.postgres.connect import Connection
from speculapro.workspace import registry, suppressions
from speculapro.workspace.reference import lists
from speculapro.workspace.rules import deployment
from speculapro.workspace.screening import loading
from speculapro.workspace.suppressions import Suppressions

# The check reads one row, so it can be far more frequent than the 15 seconds promised of the API.
REFRESH_S = 1.0


class Setup(msgspec.Struct, frozen=True, eq=False):
    workspace: Workspace
    rules: list[RunningRule] = []
    lists: Mapping[str, frozenset[str]] = {}
    suppressions: Suppressions = msgspec.field(default_factory=Suppressions)
    unloadable: list[Unloadable] = []  # deployed, but not among `rules`
    watchlists: Watchlists = {}  # those that the rules screen against


class _Cached(msgspec.Struct):
    setup: Setup
    revision: int = -1
    list_revisions: dict[str, int] = {}
    screening: loading.Revisions | None = None
    fresh_until: float = float("-inf")

    def contents(self) -> object:
        setup = self.setup
        rules = [(each.rule.canonical, each.version, each.shadow) for each in setup.rules]
        return (
            setup.workspace,
            rules,
            setup.unloadable,
            self.list_revisions,
            self.screening,
            setup.suppressions.ids,
        )


class SetupCache:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._cached: dict[str, _Cached] = {}

    async def get(self, conn: Connection, name: str) -> Setup | None:
        """The same object for as long as nothing in it has changed. An unknown name is never remembered."""
        cached, now = self._cached.get(name), self._clock()
        if cached and now < cached.fresh_until:
            return cached.setup
        found = await registry.find_with_revision(conn, name)
        if found is None:
            self._cached.pop(name, None)
            return None
        workspace, revision = found
        # A revision goes back when the database is restored, which then gives old numbers to new things.
        if cached is None or cached.setup.workspace.id != workspace.id or revision < cached.revision:
            cached = _Cached(Setup(workspace))
        if (cached.setup.workspace, cached.revision) != found:
            cached = await _reload(conn, workspace, revision, cached)
        cached.fresh_until = now + REFRESH_S
        self._cached[name] = cached
        return cached.setup

    async def refresh(self, conn: Connection, names: Iterable[str]) -> None:
        """Make the next `get` of each see every change so far. One query serves all that have none."""
        now, known = self._clock(), [name for name in names if name in self._cached]
        current = set(await registry.find_several(conn, known)) if known else set()
        for name in known:
            cached = self._cached[name]
            is_current = (cached.setup.workspace, cached.revision) in current
            cached.fresh_until = now + REFRESH_S if is_current else float("-inf")

    def forget(self, name: str) -> None:
        """Make the next `get` ask the database."""
        if cached := self._cached.get(name):
            cached.fresh_until = float("-inf")


async def _reload(conn: Connection, workspace: Workspace, revision: int, old: _Cached) -> _Cached:
    # Each revision is read before what it covers, so a change in between is read again and never missed.
    list_revisions = await lists.revisions(conn, workspace)
    items = {
        name: old.setup.lists[name]
        if old.list_revisions.get(name) == list_revision
        else await lists.load_items(conn, workspace, name)
        for name, list_revision in list_revisions.items()
    }
    rules, unloadable = await deployment.load_deployed(conn, workspace, known=old.setup.rules)
    screened = {name for each in rules for name in each.rule.watchlists}
    screening = await loading.revisions(conn, workspace, screened)
    watchlists = await loading.load(conn, workspace, screened)
    approved = await suppressions.load_approved(conn, workspace)
    setup = Setup(workspace, rules, items, approved, unloadable, watchlists)
    new = _Cached(setup, revision, list_revisions, screening)
    if new.contents() == old.contents():
        new.setup = old.setup
    return new
