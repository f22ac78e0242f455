"""What has happened in a case, in order. Nothing is ever changed or removed."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any
from uuid import UUID

import msgspec

from speculapro.records.model import Workspace
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace.access.requester import Actor

SQL = load_queries(__file__)


class Event(msgspec.Struct):
    at: datetime
    event: str
    actor: str
    details: dict[str, Any]


async def add(
    conn: Connection,
    workspace: Workspace,
    actor: Actor,
    case: UUID,
    event: str,
    details: Mapping[str, object],
) -> None:
    text = as_json({**details, "reason": actor.reason} if actor.reason else details)
    await rows.execute(conn, workspace.id, SQL["add"], case=case, event=event, actor=actor.name, details=text)


async def read(conn: Connection, workspace: Workspace, case: UUID) -> list[Event]:
    return await rows.fetch_all(conn, workspace.id, Event, SQL["read"], case=case)
