"""Each rule's recent hits and errors, so that a blind rule cannot pass for a quiet one."""

from collections.abc import Sequence
from datetime import datetime
from typing import Protocol

import msgspec

from speculapro.records.model import Workspace
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace.access.requester import Requester

SQL = load_queries(__file__)
_MAX_MESSAGE_CHARS = 500


class CountedError(Protocol):
    rule: str
    version: int
    count: int
    message: str


class Activity(msgspec.Struct):
    rule: str
    hits: int = 0
    shadow_hits: int = 0
    errors: int = 0
    last_error: str | None = None


async def record_activity(conn: Connection, workspace: Workspace, errors: Sequence[CountedError]) -> None:
    """Count a batch's rule errors, inside its transaction. Hits are counted from their own table."""
    if errors:
        # A message may quote a value that the rule computed.
        counted = [
            {
                "rule_id": error.rule,
                "version": error.version,
                "errors": error.count,
                "message": error.message[:_MAX_MESSAGE_CHARS]
                .replace("\0", "")
                .encode(errors="replace")
                .decode(),
            }
            for error in errors
        ]
        await rows.execute(conn, workspace.id, SQL["count_errors"], errors=as_json(counted))


async def activity_since(by: Requester, since: datetime) -> dict[str, Activity]:
    """By rule, over all its versions. Errors are kept by the hour, so they reach back to its start."""
    found = await by.fetch_all(Activity, SQL["since"], since=since)
    return {each.rule: each for each in found}
