"""The append-only log of who changed what, when and why."""

import getpass
import os
import socket
from collections.abc import AsyncIterator
from datetime import datetime
from typing import Any

import msgspec

from speculapro.base.errors import UserError
from speculapro.records.model import Workspace
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import as_json, load_queries

SQL = load_queries(__file__)


def os_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"


class Actor(msgspec.Struct, frozen=True):
    """Who says they are making a change, and why. The database adds its own login."""

    name: str = msgspec.field(default_factory=os_user)
    reason: str = ""


SYSTEM = Actor("system")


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


async def current_login(conn: Connection) -> str:
    [(login,)] = await (await conn.execute("SELECT session_user")).fetchall()
    return str(login)


async def require_second_login(conn: Connection, first_login: str, deed: str) -> None:
    """The four-eyes check."""
    if await current_login(conn) == first_login:
        raise UserError(
            f"the database login {first_login} {deed}; this workspace needs a second person,"
            " with their own login in SP_DB_URL"
        )
