"""An alert's hits, gathered under the rule versions that made them."""

from uuid import UUID

import msgspec

from speculapro.casework.alerts import Alert, find_alert
from speculapro.casework.hits import StoredHit, list_hits
from speculapro.records.model import Workspace
from speculapro.services.postgres.connect import Connection
from speculapro.workspace.rules.rule_versions import Version, find_version


class Chapter(msgspec.Struct):
    version: Version
    hits: list[StoredHit]  # by the time of their transactions


async def tell(
    conn: Connection, workspace: Workspace, alert: Alert, limit: int | None = None
) -> list[Chapter]:
    """In the order that the rules first hit. `limit` keeps the newest hits."""
    hits = [hit async for hit in list_hits(conn, workspace, alert=alert.id, limit=limit)]
    chapters: dict[tuple[str, int], Chapter] = {}
    for hit in sorted(hits, key=lambda hit: hit.occurred_at):
        key = hit.rule, hit.version
        if key not in chapters:
            chapters[key] = Chapter(await find_version(conn, workspace, *key), [])
        chapters[key].hits.append(hit)
    return list(chapters.values())


async def read(
    conn: Connection, workspace: Workspace, id_text: str | UUID, limit: int | None = None
) -> tuple[Alert, list[Chapter]]:
    """The alert and its hits as of one instant, though workers may be adding to it."""
    async with conn.transaction():
        await conn.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        alert = await find_alert(conn, workspace, id_text)
        return alert, await tell(conn, workspace, alert, limit)
