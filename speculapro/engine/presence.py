"""Noticing that Redis has lost a workspace's tallies.

PostgreSQL remembers that a generation was written, and Redis holds a sentinel key beside the tallies.
Nothing restores a lost sentinel, so the loss shows until a rebuild switches to another generation.
"""

import time
from collections.abc import Sequence
from uuid import UUID

from speculapro.features.store import FeatureStore
from speculapro.records.model import Workspace
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection, workspace_transaction
from speculapro.services.postgres.sql import load_queries

SQL = load_queries(__file__)
_RENEW_EVERY_S = 3600.0


async def mark_written(conn: Connection, store: FeatureStore, workspace: Workspace) -> None:
    await store.mark_present(workspace)  # first, so that PostgreSQL never expects a key too soon
    await _run(conn, workspace, "note_written")


async def was_emptied(conn: Connection, store: FeatureStore, workspace: Workspace) -> bool:
    if await store.is_present(workspace):
        return False
    # Redis is asked again, since another worker may have been marking it just now.
    return bool(await _run(conn, workspace, "was_written")) and not await store.is_present(workspace)


class Presence:
    """For a writer: checks before each write, and keeps the marks fresh."""

    def __init__(self, store: FeatureStore) -> None:
        self._store = store
        self._renew_at: dict[tuple[UUID, int], float] = {}

    async def emptied(self, conn: Connection, workspaces: Sequence[Workspace]) -> set[Workspace]:
        absent = await self._store.absent(workspaces)
        emptied = {each for each in absent if await was_emptied(conn, self._store, each)}
        for workspace in workspaces:
            key = (workspace.id, workspace.generation)
            if workspace not in emptied and time.monotonic() >= self._renew_at.get(key, 0.0):
                await mark_written(conn, self._store, workspace)
                self._renew_at[key] = time.monotonic() + _RENEW_EVERY_S
        return emptied


async def _run(conn: Connection, workspace: Workspace, query: str) -> int:
    async with workspace_transaction(conn, workspace.id):
        return await rows.execute(conn, workspace.id, SQL[query], generation=workspace.generation)
