"""What waits for the worker to screen it."""

from collections.abc import Mapping
from datetime import UTC, datetime
from uuid import UUID

import msgspec
from psycopg.rows import class_row

from speculapro.rules.built_in import SANCTIONED
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties.book import Details

SQL = load_queries(__file__)
OVERDUE_S = 3600


class Waiting(msgspec.Struct):
    workspace: str
    age_s: float


async def note_changes(
    by: Requester, kind: str, before: Mapping[str, Details], after: Mapping[str, Details]
) -> None:
    """Call inside the transaction that stores them."""
    now, queued = datetime.now(UTC), list[tuple[str, bool, datetime]]()
    for ref, new in after.items():
        old = before.get(ref) or Details()
        if kind == "customer" and new.names and (old.names, old.birth_date) != (new.names, new.birth_date):
            queued.append((ref, False, now))
        had = [each for each in old.designations if each.name == SANCTIONED]
        starts = {
            max(now, each.starts_at or now)
            for each in new.designations
            if each.name == SANCTIONED and each not in had
        }
        standing = [each for each in had if each in new.designations]
        for at in starts:
            if not any(each.in_force(at) for each in (had if at == now else standing)):
                queued.append((ref, True, at))
    if queued:
        await by.execute(SQL["add"], kind=kind, queued=as_json(queued))


async def waiting(conn: Connection, workspace_id: UUID | None = None) -> list[Waiting]:
    """The workspaces that have something due, the longest waiting first."""
    cursor = await conn.cursor(row_factory=class_row(Waiting)).execute(SQL["waiting"], {"id": workspace_id})
    return await cursor.fetchall()
