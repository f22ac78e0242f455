"""Lists, finds and closes alerts."""

from collections.abc import AsyncIterator
from datetime import datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import msgspec

from speculapro.base.errors import UserError
from speculapro.casework import timeline
from speculapro.casework.subjects import lock_subjects
from speculapro.records.model import Workspace
from speculapro.records.money import to_major
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection, workspace_transaction
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import audit
from speculapro.workspace.access.requester import Actor

SQL = load_queries(__file__)
DISPOSITIONS = ("true_positive", "false_positive", "inconclusive", "duplicate")
_FILTERS = dict.fromkeys(("id", "since", "status", "severity", "subject", "rule", "case", "limit"))


class Alert(msgspec.Struct, kw_only=True):
    id: UUID
    subject_type: str
    subject: str
    subject_name: str
    status: str
    severity: str
    hit_count: int
    exposure: Decimal
    rules: list[str]
    case: UUID | None
    opened_at: datetime
    updated_at: datetime
    closed_at: datetime | None
    closed_by: str | None
    disposition: str | None
    close_reason: str | None


def list_alerts(conn: Connection, workspace: Workspace, **filters: object) -> AsyncIterator[Alert]:
    """Oldest first. `since` is about the last change; `limit` keeps the newest."""

    def alert(exposure_minor: Decimal, **fields: Any) -> Alert:
        return Alert(exposure=to_major(int(exposure_minor), workspace.exponent), **fields)

    return rows.stream(conn, workspace.id, alert, SQL["list"], **_FILTERS | filters)


async def find_alert(conn: Connection, workspace: Workspace, id_text: str | UUID) -> Alert:
    wanted = rows.parse_id(id_text, "alert")
    if found := [alert async for alert in list_alerts(conn, workspace, id=wanted)]:
        return found[0]
    raise UserError(f"{workspace.name} has no alert {wanted}; see `speculapro alerts list`")


async def lock_open_alert(conn: Connection, workspace: Workspace, id_text: str | UUID) -> Alert:
    """The alert as it is once no batch is changing it. Call inside a transaction."""
    alert = await find_alert(conn, workspace, id_text)
    await lock_subjects(conn, workspace, [(alert.subject_type, alert.subject)])
    alert = await find_alert(conn, workspace, alert.id)
    if alert.status == "closed":
        raise UserError(f"alert {alert.id} was already closed by {alert.closed_by!r} as {alert.disposition}")
    return alert


async def close_alert(
    conn: Connection,
    workspace: Workspace,
    actor: Actor,
    id_text: str | UUID,
    disposition: str,
    expected_hits: int | None = None,
) -> Alert:
    """`expected_hits` guards against closing hits that arrived after the alert was read."""
    async with workspace_transaction(conn, workspace.id):
        alert = await lock_open_alert(conn, workspace, id_text)
        if expected_hits not in (None, alert.hit_count):
            raise UserError(
                f"the alert's hit count is now {alert.hit_count}, not {expected_hits};"
                f" look again with `speculapro alerts show {alert.id}`"
            )
        closing = {"disposition": disposition, "actor": actor.name, "reason": actor.reason}
        await rows.execute(conn, workspace.id, SQL["close"], id=alert.id, **closing)
        after = {"status": "closed", "disposition": disposition, "hit_count": alert.hit_count}
        await audit.record(conn, workspace, actor, "alert.close", alert.id, {"status": "open"}, after)
        if alert.case:
            details = {"alert": alert.id, "disposition": disposition}
            await timeline.add(conn, workspace, actor, alert.case, "alert_closed", details)
        return await find_alert(conn, workspace, alert.id)
