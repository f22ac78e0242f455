"""The append-only log of who changed what, when and why."""

import socket
from collections.abc import AsyncIterator
from datetime import datetime
from typing import Any

import msgspec

from speculapro.records.model import Workspace
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace.access.requester import Actor, os_user

SQL = load_queries(__file__)


class Entry(msgspec.Struct):
    id: int
    at: datetime
    actor: str
    action: str
    target: str
    reason: str
    before: Any
    after: Any
    os_user: str
    host: str
    login: str


async def record(
    conn: Connection,
    workspace: Workspace,
    actor: Actor,
    action: str,
    target: object,
    before: object = None,
    after: object = None,
) -> None:
    """Call inside the transaction that makes the change."""
    await rows.execute(
        conn,
        workspace.id,
        SQL["record"],
        actor=actor.name,
        reason=actor.reason,
        os_user=os_user(),
        host=socket.gethostname(),
        action=action,
        target=str(target),
        before=None if before is None else as_json(before),
        after=None if after is None else as_json(after),
    )


def list_entries(
    conn: Connection,
    workspace: Workspace,
    *,
    since: datetime | None = None,
    actor: str | None = None,
    action: str | None = None,
    target: str | None = None,
    limit: int | None = None,
) -> AsyncIterator[Entry]:
    """Oldest first; with a limit, the newest that many."""
    filters = {"since": since, "actor": actor, "action": action, "target": target, "limit": limit}
    return rows.stream(conn, workspace.id, Entry, SQL["list"], **filters)
