"""Every change to a workspace's alerts and cases, in one order that never changes. Triggers write it."""

from datetime import datetime
from typing import Annotated, Any

import msgspec

from speculapro.base.errors import Conflict, Field
from speculapro.casework import alerts, cases
from speculapro.services.postgres import rows
from speculapro.services.postgres.listing import Page, check_limit
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace.access.requester import Requester

SQL = load_queries(__file__)


class Event(msgspec.Struct):
    type: str  # alert or case, then opened, updated or closed: alert.opened
    timestamp: datetime
    data: Annotated[Any, msgspec.Meta(description="The alert or the case, as it was just after.")]


async def read_feed(by: Requester, limit: int = 100, cursor: str | None = None) -> Page[Event]:
    """The events after the cursor. The page's own cursor is good for later, also when nothing follows yet."""
    check_limit(limit)
    async with by.transaction():
        await by.execute(SQL["take_turn"])
        await by.execute(SQL["place"], limit=limit)
    position = await _position(by, cursor) if cursor else 0
    found = await by.fetch_all(rows.untyped, SQL["read"], after=position, limit=limit)
    return Page([_event(by, **row) for row in found], _cursor(**found[-1]) if found else cursor)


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


def _event(by: Requester, type: str, at: datetime, data: dict[str, Any], position: int) -> Event:
    is_alert = type.startswith("alert.")
    return Event(
        type, at, alerts.from_row(by.workspace, at, **data) if is_alert else cases.from_row(at, **data)
    )
