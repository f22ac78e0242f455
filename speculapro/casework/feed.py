"""Every change to a workspace's alerts and cases, in one order that never changes. Triggers write it."""

from datetime import datetime
from typing import Annotated, Any
from uuid import UUID

import msgspec

from speculapro.base.errors import Conflict, Field
from speculapro.casework import alerts, cases
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.listing import Page, check_limit
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace.access.requester import Requester

SQL = load_queries(__file__)
EVENT_TYPES = (
    *("alert.opened", "alert.updated", "alert.closed"),
    *("case.opened", "case.updated", "case.overdue", "case.closed"),
)


class Event(msgspec.Struct):
    type: str  # one of EVENT_TYPES
    timestamp: datetime
    data: Annotated[Any, msgspec.Meta(description="The alert or the case, as it was just after.")]


async def read_feed(by: Requester, limit: int = 100, cursor: str | None = None) -> Page[Event]:
    """The events after the cursor. The page's own cursor is good for later, also when nothing follows yet."""
    check_limit(limit)
    async with by.transaction():
        await place(by.conn, by.workspace.id, limit)
    position = await _position(by, cursor) if cursor else 0
    found = await by.fetch_all(rows.untyped, SQL["read"], after=position, limit=limit)
    return Page([event_of(by, **row) for row in found], _cursor(**found[-1]) if found else cursor)


async def place(conn: Connection, workspace_id: UUID, limit: int) -> None:
    """Gives positions to committed events that have none. Call inside a transaction."""
    await rows.execute(conn, workspace_id, SQL["take_turn"])
    await rows.execute(conn, workspace_id, SQL["place"], limit=limit)


async def note_overdue_cases(conn: Connection) -> None:
    """One event for each deadline that an open case has passed, in any workspace. Needs the system role."""
    await conn.execute(SQL["note_overdue"])


def _cursor(position: int, at: datetime, **_: object) -> str:
    """With the time, because a restored database gives its later positions to other events."""
    return f"{position}-{at:%Y%m%d%H%M%S%f}"


async def _position(by: Requester, cursor: str) -> int:
    digits = cursor.partition("-")[0][:18]
    position = int(digits) if digits.isdecimal() else 0
    found = await by.fetch_all(_cursor, SQL["read"], after=position - 1, limit=1)
    if found != [cursor]:
        raise Conflict(Field("cursor"), " is not in this feed, as after a restore; read again from the start")
    return position


def event_of(by: Requester, type: str, at: datetime, data: dict[str, Any], position: int) -> Event:
    is_alert = type.startswith("alert.")
    return Event(
        type, at, alerts.from_row(by.workspace, at, **data) if is_alert else cases.from_row(at, **data)
    )
