"""What has happened in a case, in order. Nothing is ever changed or removed."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any
from uuid import UUID

import msgspec

from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace.access.requester import Requester

SQL = load_queries(__file__)


class TimelineEntry(msgspec.Struct):
    at: datetime
    event: str
    actor: str
    details: dict[str, Any]
    is_verified: bool  # the actor had signed in


async def add(by: Requester, case: UUID, event: str, details: Mapping[str, object]) -> None:
    text = as_json({**details, "reason": by.actor.reason} if by.actor.reason else details)
    await by.execute(
        SQL["add"],
        case=case,
        event=event,
        actor=by.actor.name,
        is_verified=by.actor.is_verified,
        details=text,
    )


async def read(by: Requester, case: UUID) -> list[TimelineEntry]:
    return await by.fetch_all(TimelineEntry, SQL["read"], case=case)
