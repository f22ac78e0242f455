"""Each rule's recent hits and errors, so that a blind rule cannot pass for a quiet one."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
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
    alerts_decided: int = 0
    true_positives: int = 0


class Day(msgspec.Struct):
    day: date  # in UTC
    hits: int
    shadow_hits: int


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


def start_of_days(days: int) -> datetime:
    """The UTC midnight that begins that many days, of which today is the last."""
    return datetime.combine(datetime.now(UTC).date() - timedelta(days - 1), time(), UTC)


async def activity_since(by: Requester, since: datetime) -> dict[str, Activity]:
    """By rule, over all its versions. Errors reach back to the start of an hour, and alerts are of all time.

    Only the hits from `since` to the next UTC midnight are read. Whole days have been counted already.
    """
    midnight = datetime.combine(since.astimezone(UTC).date(), time(), UTC)
    if midnight < since:
        midnight += timedelta(1)
    found = await by.fetch_all(Activity, SQL["since"], since=since, midnight=midnight)
    return {each.rule: each for each in found}


async def hits_by_day(by: Requester, rule_id: str, days: int) -> list[Day]:
    """Oldest first, with the days that had none."""
    return await by.fetch_all(Day, SQL["by_day"], rule=rule_id, since=start_of_days(days), days=days)
