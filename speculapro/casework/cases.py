"""Cases: an investigation of one subject, which collects its alerts until it is closed."""

from collections.abc import AsyncIterator
from datetime import datetime
from uuid import UUID, uuid4

import msgspec

from speculapro.base.errors import UserError
from speculapro.casework import alerts as queue
from speculapro.casework import timeline
from speculapro.casework.alerts import Alert
from speculapro.casework.merge import OpenCase
from speculapro.casework.subjects import Subject, lock_subjects
from speculapro.records.model import Workspace
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection, workspace_transaction
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace import audit
from speculapro.workspace.access.requester import SYSTEM, Actor
from speculapro.workspace.registry import changing_setup

SQL = load_queries(__file__)
_FILTERS = dict.fromkeys(("id", "status", "subject_type", "subject", "limit"))


class Case(msgspec.Struct, kw_only=True):
    id: UUID
    subject_type: str
    subject: str
    subject_name: str
    status: str
    priority: str
    sla_due_at: datetime
    overdue: bool
    opened_at: datetime
    closed_at: datetime | None
    disposition: str | None


def list_cases(conn: Connection, workspace: Workspace, **filters: object) -> AsyncIterator[Case]:
    """Oldest first; `limit` keeps the newest."""
    return rows.stream(conn, workspace.id, Case, SQL["list"], **_FILTERS | filters)


async def find_case(conn: Connection, workspace: Workspace, id_text: str | UUID) -> Case:
    wanted = rows.parse_id(id_text, "case")
    if found := [case async for case in list_cases(conn, workspace, id=wanted)]:
        return found[0]
    raise UserError(f"{workspace.name} has no case {wanted}; see `speculapro cases list`")


async def open_for_alert(
    conn: Connection, workspace: Workspace, actor: Actor, id_text: str | UUID, priority: str | None = None
) -> UUID:
    async with workspace_transaction(conn, workspace.id):
        alert = await queue.lock_open_alert(conn, workspace, id_text)
        return await _open(conn, workspace, actor, (alert.subject_type, alert.subject), alert, priority)


async def open_for_subject(
    conn: Connection, workspace: Workspace, actor: Actor, subject: Subject, priority: str | None = None
) -> UUID:
    """The subject's open alert, if it has one, joins the case."""
    async with workspace_transaction(conn, workspace.id):
        await lock_subjects(conn, workspace, [subject])
        alerts = [
            each async for each in queue.list_alerts(conn, workspace, subject=subject[1], status="open")
        ]
        alert = next((each for each in alerts if (each.subject_type, each.subject) == subject), None)
        return await _open(conn, workspace, actor, subject, alert, priority)


async def _open(
    conn: Connection,
    workspace: Workspace,
    actor: Actor,
    subject: Subject,
    alert: Alert | None,
    priority: str | None,
) -> UUID:
    about = {"subject_type": subject[0], "subject": subject[1]}
    if existing := [case async for case in list_cases(conn, workspace, **about, status="open")]:
        raise UserError(f"this {subject[0]} already has an open case, {existing[0].id}")
    case_id, alert_id = uuid4(), alert.id if alert else None
    await rows.execute(
        conn,
        workspace.id,
        SQL["open"],
        **about,
        id=case_id,
        subject_name=alert.subject_name if alert else subject[1],
        priority=priority or (alert.severity if alert else "medium"),
        alert=alert_id,
    )
    case = await find_case(conn, workspace, case_id)
    details = {"alert": alert_id, "priority": case.priority, "sla_due_at": case.sla_due_at}
    await timeline.add(conn, workspace, actor, case_id, "opened", details)
    await audit.record(conn, workspace, actor, "case.open", case_id, after={**about, **details})
    return case_id


async def link_alert(
    conn: Connection, workspace: Workspace, before: OpenCase, after: OpenCase, alert: UUID, *, is_new: bool
) -> None:
    """Note that a batch gave a case a new alert, a higher priority, or both. It holds the subject's lock."""
    old, new = ({"priority": case.priority, "sla_due_at": case.sla_due_at} for case in (before, after))
    if after != before:
        await rows.execute(conn, workspace.id, SQL["escalate"], id=after.id, **new)
    details = {"alert": alert, "new_alert": is_new, **new}
    await timeline.add(conn, workspace, SYSTEM, after.id, "alert_linked", details)
    await audit.record(conn, workspace, SYSTEM, "case.link_alert", after.id, old, details)


async def close_case(
    conn: Connection, workspace: Workspace, actor: Actor, id_text: str | UUID, disposition: str
) -> list[Alert]:
    """Closes the case's open alert too, with the same disposition, and returns it."""
    async with workspace_transaction(conn, workspace.id):
        case = await find_case(conn, workspace, id_text)
        await lock_subjects(conn, workspace, [(case.subject_type, case.subject)])
        if not await rows.execute(conn, workspace.id, SQL["close"], id=case.id, disposition=disposition):
            raise UserError(f"case {case.id} is already closed")
        alerts = [alert async for alert in queue.list_alerts(conn, workspace, case=case.id, status="open")]
        closed = [await queue.close_alert(conn, workspace, actor, alert.id, disposition) for alert in alerts]
        await timeline.add(conn, workspace, actor, case.id, "closed", {"disposition": disposition})
        after = {"status": "closed", "disposition": disposition}
        await audit.record(conn, workspace, actor, "case.close", case.id, {"status": "open"}, after)
    return closed


async def sla_hours(conn: Connection, workspace: Workspace) -> dict[str, int]:
    """How long a case of each priority may take."""
    [row] = await rows.fetch_all(conn, workspace.id, rows.untyped, SQL["sla_hours"])
    return dict(row["sla_hours"])


async def set_sla_hours(conn: Connection, workspace: Workspace, actor: Actor, hours: dict[str, int]) -> None:
    """Deadlines that are already set stay as they are."""
    async with changing_setup(conn, workspace):
        before = await sla_hours(conn, workspace)
        if changed := {priority: value for priority, value in hours.items() if before[priority] != value}:
            await rows.execute(conn, workspace.id, SQL["set_sla_hours"], hours=as_json(changed))
            old = {priority: before[priority] for priority in changed}
            await audit.record(conn, workspace, actor, "workspace.set_sla", workspace.name, old, changed)
