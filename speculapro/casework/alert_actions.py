"""What people do to alerts."""

from uuid import UUID

from speculapro.base.errors import Action, Conflict, NotFound
from speculapro.casework import case_actions, cases, changes, matches, timeline
from speculapro.casework.alerts import (
    Alert,
    AlertFilter,
    find_alert,
    list_alerts,
    lock_alert,
    lock_open_alert,
    open_alert_of,
)
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import audit
from speculapro.workspace.access.requester import Requester

SQL = load_queries(__file__)


async def assign_alert(by: Requester, id: str | UUID, assignee: str | None) -> Alert:
    """To an analyst's or officer's address, to `me`, or to `none`. Its case goes with it."""
    by.require("casework")
    async with by.transaction():
        alert = await lock_open_alert(by, id)
        if alert.case:
            await case_actions.assign_case(by, alert.case, assignee)
        elif (assignee := await changes.assignee_called(by, assignee or "none")) != alert.assignee:
            await changes.update(by, "alert", alert.id, assignee=assignee)
            await audit.record(
                by, "alert.assign", alert.id, {"assignee": alert.assignee}, {"assignee": assignee}
            )
        return await find_alert(by, alert.id)


async def take_next_alert(by: Requester, severity: str | None = None, rule: str | None = None) -> Alert:
    """The most urgent that is nobody's and in no case. Two who ask at once get different ones."""
    by.require("casework")
    waiting = AlertFilter(status="open", assignee="none", in_case=False, severity=severity, rule=rule)
    while candidate := await list_alerts(by, waiting, "severity").first():
        async with by.transaction():
            alert = await lock_alert(by, candidate.id)
            if (alert.status, alert.assignee, alert.case) == ("open", None, None):
                return await assign_alert(by, alert.id, "me")
    raise NotFound("no alert is waiting to be taken")


async def close_alert(
    by: Requester, id: str | UUID, disposition: str, revision: int | None = None, hits: int | None = None
) -> Alert:
    """It stays open if its `revision`, or its number of `hits`, is no longer the one that was read."""
    changes.require_closing(by, disposition)
    async with by.transaction():
        alert = await lock_open_alert(by, id)
        changes.require_hits("alert", alert, hits, alert.hit_count)
        changes.require_seen(by, "alert", alert, revision)
        if alert.case and (await cases.find_case(by, alert.case)).escalated_at:
            by.require("approve")
        await mark_closed(by, alert, disposition)
        return await find_alert(by, alert.id)


async def mark_closed(by: Requester, alert: Alert, disposition: str) -> None:
    """The caller holds the subject's lock."""
    closing = {"disposition": disposition, "actor": by.actor.name, "reason": by.actor.reason}
    await by.execute(SQL["close"], id=alert.id, is_verified=by.actor.is_verified, **closing)
    if disposition == "false_positive":
        await matches.clear(by, alert.id)
    after = {"status": "closed", "disposition": disposition, "hit_count": alert.hit_count}
    await audit.record(by, "alert.close", alert.id, {"status": "open"}, after)
    await _tell_case(by, alert.case, "alert_closed", {"alert": alert.id, "disposition": disposition})


async def reopen_alert(by: Requester, id: str | UUID) -> Alert:
    """It gets a new deadline, and joins its subject's open case if there is one."""
    by.require("approve")
    by.require_reason()
    async with by.transaction():
        alert = await lock_alert(by, id)
        if alert.status == "open":
            raise Conflict(f"alert {alert.id} is already open")
        if newer := await open_alert_of(by, alert.about):
            raise Conflict(f"this {alert.subject_type} has another open alert, {newer.id}; work on that one")
        case = await cases.open_case_of(by, alert.about)
        if alert.case and (case is None or case.id != alert.case):
            raise Conflict("this alert's case is closed; use ", Action("cases reopen", (alert.case,)))
        case_id = case.id if case else None
        assignee = case.assignee if case else alert.assignee
        await by.execute(SQL["reopen"], id=alert.id, case=case_id, assignee=assignee, breached=alert.breached)
        await matches.withdraw(by, alert.id)
        before = {"status": "closed", "disposition": alert.disposition, "closed_by": alert.closed_by}
        await audit.record(by, "alert.reopen", alert.id, before, {"status": "open"})
        await _tell_case(by, case_id, "alert_reopened", {"alert": alert.id})
        return await find_alert(by, alert.id)


async def _tell_case(by: Requester, case: UUID | None, event: str, details: dict[str, object]) -> None:
    if case:
        # Whoever asked to close the case did so with its alerts as they were.
        await changes.update(by, "case", case, close_request=None)
        await timeline.add(by, case, event, details)
