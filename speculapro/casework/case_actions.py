"""Opening a case, and what people do to it while it is open."""

from uuid import UUID, uuid4

from speculapro.base.errors import Conflict, Field, NotFound, UsageError, require_one_of, with_fields
from speculapro.base.text import checked_text
from speculapro.casework import changes, timeline
from speculapro.casework.alerts import Alert, lock_open_alert, open_alert_of
from speculapro.casework.cases import (
    Case,
    CaseFilter,
    find_case,
    list_cases,
    lock_case,
    lock_open_case,
    open_case_of,
)
from speculapro.casework.subjects import Subject, lock_subjects
from speculapro.records.entities import ENTITIES, PARTY_KINDS
from speculapro.records.hit import SEVERITIES
from speculapro.records.normalise import MAX_REFERENCE_LENGTH
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import audit
from speculapro.workspace.access import users
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties.names import known_parties, resolve
from speculapro.workspace.parties.profile import linked_parties

SQL = load_queries(__file__)


async def open_case(
    by: Requester,
    alert: str | None = None,
    subject_type: str = "customer",
    subject: str | None = None,
    priority: str | None = None,
) -> Case:
    """On an alert, or on a subject, whose open alert then joins it."""
    by.require("casework")
    if (alert is None) == (subject is None):
        raise UsageError(*with_fields("give either {alert} or {subject}"))
    require_one_of(SEVERITIES, priority=priority or "medium")
    async with by.transaction():
        if alert is not None:
            found = await lock_open_alert(by, alert)
            return await _open(by, found.about, found, priority)
        require_one_of(PARTY_KINDS, subject_type=subject_type)
        if ENTITIES[subject_type].label:  # its alerts go by a fingerprint, so none would ever join the case
            raise UsageError(f"a {subject_type}'s case needs ", Field("alert"))
        ref = checked_text(subject_type, subject or "", MAX_REFERENCE_LENGTH)
        about = await whose_alerts(by, subject_type, ref)
        await lock_subjects(by, [about])
        return await _open(by, about, await open_alert_of(by, about), priority)


async def whose_alerts(by: Requester, kind: str, ref: str) -> Subject:
    """The party, which must exist. With wallets an account's alerts, and so its case, are its customer's."""
    party = await resolve(by, kind, ref)
    if by.workspace.wallets and kind == "account":
        owners = await linked_parties(by, party) or await known_parties(by, [("customer", party.ref)])
        if len(owners) != 1:
            raise Conflict(
                f"account {party.ref} has {len(owners)} known customers; open the case on a customer"
            )
        return "customer", owners[0].ref
    return kind, party.ref


async def _open(by: Requester, subject: Subject, alert: Alert | None, priority: str | None) -> Case:
    require_one_of(PARTY_KINDS, subject_type=subject[0])
    priority = priority or (alert.severity if alert else "medium")
    if existing := await open_case_of(by, subject):
        raise Conflict(f"this {subject[0]} already has an open case, {existing.id}")
    about = {"subject_type": subject[0], "subject": subject[1]}
    case_id, alert_id = uuid4(), alert.id if alert else None
    assignee = (alert and alert.assignee) or (by.actor.name if by.actor.is_verified else None)
    await by.execute(
        SQL["open"],
        **about,
        id=case_id,
        subject_name=alert.subject_name if alert else subject[1],
        priority=priority,
        assignee=assignee,
    )
    if alert:
        await changes.update(by, "alert", alert.id, case_id=case_id, assignee=assignee)
    case = await find_case(by, case_id)
    details = {"alert": alert_id, "priority": case.priority, "sla_due_at": case.sla_due_at}
    await timeline.add(by, case_id, "opened", details)
    await audit.record(by, "case.open", case_id, after={**about, **details})
    return case


async def assign_case(by: Requester, id: str | UUID, assignee: str | None) -> Case:
    """To an address, to `me`, or to `none`. An escalated case goes only to an officer."""
    by.require("casework")
    async with by.transaction():
        case = await lock_open_case(by, id)
        assignee = await changes.assignee_called(
            by, assignee or "none", "approve" if case.escalated_at else "casework"
        )
        if assignee == case.assignee:
            return case
        await changes.update(by, "case", case.id, assignee=assignee)
        return await noted(by, case, "assigned", "assign", {"assignee": assignee})


async def take_next_case(by: Requester, priority: str | None = None, rule: str | None = None) -> Case:
    """The most urgent that is nobody's. Only officers are given those that wait for one."""
    by.require("casework")
    waiting = CaseFilter(status="open", assignee="none", priority=priority, rule=rule)
    taker = await users.find(by, await changes.assignee_called(by, "me") or "")
    waiting.for_officer = None if taker.may("approve") else False
    while candidate := await list_cases(by, waiting, "severity").first():
        async with by.transaction():
            if (case := await lock_case(by, candidate.id)).revision == candidate.revision or (
                case.status == "open" and not case.assignee and not case.escalated_at
            ):
                return await assign_case(by, case.id, "me")
    raise NotFound("no case is waiting to be taken")


async def add_note(by: Requester, id: str | UUID, text: str) -> Case:
    """A note can be neither changed nor removed."""
    by.require("casework")
    text = checked_text("text", text)
    async with by.transaction():
        case = await lock_open_case(by, id)
        await changes.update(by, "case", case.id)
        return await noted(by, case, "note", "note", {"text": text})


async def set_priority(by: Requester, id: str | UUID, priority: str) -> Case:
    """A higher one may bring the deadline forward. A lower one never moves it back."""
    by.require("casework")
    require_one_of(SEVERITIES, priority=priority)
    async with by.transaction():
        case = await lock_open_case(by, id)
        if priority == case.priority:
            return case
        await by.execute(SQL["set_priority"], id=case.id, priority=priority)
        due_at = (await find_case(by, case.id)).sla_due_at
        return await noted(
            by, case, "priority_set", "set_priority", {"priority": priority, "sla_due_at": due_at}
        )


async def escalate(by: Requester, id: str | UUID, assignee: str | None = None) -> Case:
    """To one officer, or to whichever takes it. From then on only an officer can close it."""
    by.require("casework")
    by.require_reason()
    async with by.transaction():
        case = await lock_open_case(by, id)
        if case.escalated_at:
            raise Conflict(f"case {case.id} is already escalated")
        assignee = await changes.assignee_called(by, assignee or "none", "approve")
        await by.execute(SQL["escalate"], id=case.id, assignee=assignee)
        return await noted(by, case, "escalated", "escalate", {"assignee": assignee})


async def send_back(by: Requester, id: str | UUID) -> Case:
    """Ends an escalation or turns down a request to close, and gives the case to whoever made it."""
    by.require("approve")
    by.require_reason()
    async with by.transaction():
        case = await lock_open_case(by, id)
        if not (case.escalated_at or case.close_asked_by):
            raise Conflict(f"case {case.id} is not waiting for an officer")
        wanted = "escalated" if case.escalated_at else "close_asked"
        asked = [entry.actor for entry in await timeline.read(by, case.id) if entry.event == wanted]
        user = await users.look_up(by, asked[-1])
        assignee = user.email if user and user.may("casework") else None
        await changes.update(by, "case", case.id, assignee=assignee, escalated_at=None, close_request=None)
        return await noted(by, case, "sent_back", "send_back", {"assignee": assignee})


async def noted(by: Requester, before: Case, event: str, action: str, details: dict[str, object]) -> Case:
    """Put a change on the timeline and in the audit log, and return the case as it now is."""
    if "assignee" in details:
        await by.execute(SQL["pass_on_alert"], id=before.id, assignee=details["assignee"])
    await timeline.add(by, before.id, event, details)
    old = {name: getattr(before, name) for name in details if hasattr(before, name)}
    await audit.record(by, f"case.{action}", before.id, old or None, details)
    return await find_case(by, before.id)
