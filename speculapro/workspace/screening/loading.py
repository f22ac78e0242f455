"""Reads stored screening lists into memory. Workspaces that have the same list share one copy."""

import asyncio
import time
from collections import deque
from collections.abc import Collection
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

import msgspec

from speculapro.names.entries import Entry
from speculapro.names.watchlist import Watchlist
from speculapro.records.model import Workspace
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import load_queries

if TYPE_CHECKING:
    from speculapro.names.index import Index

SQL = load_queries(__file__)
_TURN_S = 0.002  # after which the event loop gets one: an API worker goes on deciding meanwhile
_by_digest: "WeakValueDictionary[str, Index]" = WeakValueDictionary()
_kept: "deque[Index]" = deque(maxlen=8)

Revisions = tuple[dict[str, str], frozenset[str]]  # each list's digest, and the matches that are cleared


async def read_entries(conn: Connection, workspace: Workspace, name: str) -> list[Entry]:
    return (await _read(conn, workspace, name))[0]


async def _read(conn: Connection, workspace: Workspace, name: str) -> tuple[list[Entry], str]:
    """With the list's digest, in one statement, so that an import in between cannot part the two."""
    [row] = await rows.fetch_all(conn, workspace.id, rows.untyped, SQL["entries"], list=name)
    return msgspec.json.decode(row["entries"] or "[]", type=list[Entry]), row["digest"] or ""


async def revisions(conn: Connection, workspace: Workspace, names: Collection[str]) -> Revisions:
    if not names:
        return {}, frozenset()
    [row] = await rows.fetch_all(conn, workspace.id, rows.untyped, SQL["revisions"], names=[*names])
    return row["digests"] or {}, frozenset(row["cleared"])


async def load(
    conn: Connection, workspace: Workspace, names: Collection[str], *, keep: bool = False
) -> dict[str, Watchlist]:
    """Those of the lists that exist. `keep` holds the latest few in memory after the caller has let go."""
    digests, cleared = await revisions(conn, workspace, names)
    loaded = {}
    for name, digest in digests.items():
        index = _by_digest.get(digest) or await _index(conn, workspace, name)
        loaded[name] = Watchlist(name, index, cleared)
        if keep and index not in _kept:
            _kept.append(index)
    return loaded


async def _index(conn: Connection, workspace: Workspace, name: str) -> "Index":
    from speculapro.names.index import Index  # most processes never screen

    (entries, digest), index, pause_at = await _read(conn, workspace, name), Index(), 0.0
    for entry in entries:
        index.add(entry)
        if time.monotonic() > pause_at:
            await asyncio.sleep(0)
            pause_at = time.monotonic() + _TURN_S
    _by_digest[digest] = index
    return index
