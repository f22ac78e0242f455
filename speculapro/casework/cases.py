"""Cases: an investigation of one subject, which collects its alerts until it is closed."""

from datetime import datetime
from uuid import UUID, uuid4

import msgspec

from speculapro.base.errors import (
    Action,
    Conflict,
    Field,
    NotFound,
    UsageError,
    require_filter_in,
    require_one_of,
)
from speculapro.casework import alerts as queue
from speculapro.casework import timeline
from speculapro.casework.alerts import Alert, AlertFilter
from speculapro.casework.merge import OpenCase
from speculapro.casework.subjects import IS_ABOUT, Subject, lock_subjects
from speculapro.records.entities import ENTITIES, PARTY_KINDS
from speculapro.records.hit import SEVERITIES
from speculapro.services.postgres import rows
from speculapro.services.postgres.listing import Listing
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace import audit
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.registry import changing_setup

SQL = load_queries(__file__)
MAX_SLA_HOURS = 87_600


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
    revision: int


class CaseFilter(msgspec.Struct, kw_only=True):
    id: UUID | None = None
    status: str | None = None
    subject_type: str | None = None
    subject: str | None = None  # a reference, or a name


class CaseInFull(Case, kw_only=True):
    alerts: list[Alert]
    timeline: list[timeline.TimelineEntry]


def from_row(now: datetime, **columns: object) -> Case:
    case = msgspec.convert({**columns, "overdue": False}, Case)
    case.overdue = case.status == "open" and case.sla_due_at < now
    return case


def list_cases(by: Requester, wanted: CaseFilter) -> Listing[Case]:
    require_filter_in(queue.STATUSES, status=wanted.status)
    require_filter_in(ENTITIES, subject_type=wanted.subject_type)
    return by.listing(from_row, SQL["list"], ("opened_at", "id"), wanted, subject=IS_ABOUT)


async def find_case(by: Requester, id_text: str | UUID) -> Case:
    wanted = rows.parse_id(id_text, "case")
    if found := await list_cases(by, CaseFilter(id=wanted)).first():
        return found
    raise NotFound(f"{by.workspace.name} has no case {wanted}; see ", Action("cases list"))


async def show_case(by: Requester, id_text: str | UUID) -> CaseInFull:
    async with by.snapshot():
        case = await find_case(by, id_text)
        alerts = [alert async for alert in queue.list_alerts(by, AlertFilter(case=case.id))]
        entries = await timeline.read(by, case.id)
    return CaseInFull(**msgspec.structs.asdict(case), alerts=alerts, timeline=entries)


async def open_for_alert(by: Requester, id_text: str | UUID, priority: str | None = None) -> UUID:
    async with by.transaction():
        alert = await queue.lock_open_alert(by, id_text)
        return await _open(by, (alert.subject_type, alert.subject), alert, priority)


async def open_for_subject(by: Requester, subject: Subject, priority: str | None = None) -> UUID:
    """The subject's open alert, if it has one, joins the case."""
    kind, reference = subject = subject[0], subject[1].strip()
    require_one_of(PARTY_KINDS, kind=kind)
    if ENTITIES[kind].label:  # its alerts go by a fingerprint, so none would ever join the case
        raise UsageError(f"a {kind}'s case needs ", Field("alert"))
    if not reference:
        raise UsageError(Field(kind), " is blank")
    async with by.transaction():
        await lock_subjects(by, [subject])
        open_ones = queue.list_alerts(by, AlertFilter(subject=subject[1], status="open"))
        alerts = [each async for each in open_ones if (each.subject_type, each.subject) == subject]
        alert = alerts[0] if alerts else None
        return await _open(by, subject, alert, priority)


async def _open(by: Requester, subject: Subject, alert: Alert | None, priority: str | None) -> UUID:
    require_one_of(PARTY_KINDS, kind=subject[0])
    priority = priority or (alert.severity if alert else "medium")
    require_one_of(SEVERITIES, priority=priority)
    about = {"subject_type": subject[0], "subject": subject[1]}
    if existing := await list_cases(
        by, CaseFilter(subject_type=subject[0], subject=subject[1], status="open")
    ).first():
        raise Conflict(f"this {subject[0]} already has an open case, {existing.id}")
    case_id, alert_id = uuid4(), alert.id if alert else None
    await by.execute(
        SQL["open"],
        **about,
        id=case_id,
        subject_name=alert.subject_name if alert else subject[1],
        priority=priority,
    )
    await by.execute(SQL["take_alert"], id=case_id, alert=alert_id)
    case = await find_case(by, case_id)
    details = {"alert": alert_id, "priority": case.priority, "sla_due_at": case.sla_due_at}
    await timeline.add(by, case_id, "opened", details)
    await audit.record(by, "case.open", case_id, after={**about, **details})
    return case_id


async def note_link(by: Requester, before: OpenCase, after: OpenCase, alert: UUID, *, is_new: bool) -> None:
    """Note that a batch gave a case a new alert, a higher priority, or both. It holds the subject's lock."""
    old, new = ({"priority": case.priority, "sla_due_at": case.sla_due_at} for case in (before, after))
    details = {"alert": alert, "new_alert": is_new, **new}
    await timeline.add(by, after.id, "alert_linked", details)
    await audit.record(by, "case.link_alert", after.id, old, details)


async def close_case(by: Requester, id_text: str | UUID, disposition: str) -> list[Alert]:
    """Closes the case's open alert too, with the same disposition, and returns it."""
    require_one_of(queue.DISPOSITIONS, disposition=disposition)
    by.require_reason()
    async with by.transaction():
        case = await find_case(by, id_text)
        await lock_subjects(by, [(case.subject_type, case.subject)])
        alerts = [alert async for alert in queue.list_alerts(by, AlertFilter(case=case.id, status="open"))]
        closed = [await queue.close_alert(by, alert.id, disposition) for alert in alerts]
        if not await by.execute(SQL["close"], id=case.id, disposition=disposition):
            raise Conflict(f"case {case.id} is already closed")
        await timeline.add(by, case.id, "closed", {"disposition": disposition})
        after = {"status": "closed", "disposition": disposition}
        await audit.record(by, "case.close", case.id, {"status": "open"}, after)
    return closed


async def sla_hours(by: Requester) -> dict[str, int]:
    """How long a case of each priority may take."""
    [row] = await by.fetch_all(rows.untyped, SQL["sla_hours"])
    return dict(row["sla_hours"])


async def set_sla_hours(by: Requester, hours: dict[str, int]) -> None:
    """Deadlines that are already set stay as they are."""
    for priority, value in hours.items():
        require_one_of(SEVERITIES, priority=priority)
        if not 1 <= value <= MAX_SLA_HOURS:
            raise UsageError(Field(priority, value), f": give 1 to {MAX_SLA_HOURS:,} hours")
    async with changing_setup(by):
        before = await sla_hours(by)
        if changed := {priority: value for priority, value in hours.items() if before[priority] != value}:
            await by.execute(SQL["set_sla_hours"], hours=as_json(changed))
            old = {priority: before[priority] for priority in changed}
            await audit.record(by, "workspace.set_sla", by.workspace.name, old, changed)
