"""Closing a case, alone or with a second person, and reopening it."""

from uuid import UUID

import msgspec

from speculapro.base.errors import Conflict
from speculapro.casework import alert_actions, changes, matches, timeline
from speculapro.casework.alerts import open_alert_of
from speculapro.casework.case_actions import noted
from speculapro.casework.cases import Case, lock_case, lock_open_case, open_case_of
from speculapro.services.postgres import rows
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace.access import four_eyes
from speculapro.workspace.access.requester import Requester

SQL = load_queries(__file__)


class _CloseRequest(msgspec.Struct):
    person: four_eyes.Person
    disposition: str


async def close_case(
    by: Requester, id: str | UUID, disposition: str, revision: int | None = None, hits: int | None = None
) -> Case:
    """Closes its open alert too. Where a second person must agree, the first only asks, and it stays open."""
    changes.require_closing(by, disposition)
    async with by.transaction():
        case = await lock_open_case(by, id)
        alert = await open_alert_of(by, case.about)
        changes.require_hits("case", case, hits, alert.hit_count if alert else 0)
        changes.require_seen(by, "case", case, revision)
        if case.escalated_at:
            by.require("approve")
        details: dict[str, object] = {"status": "closed", "disposition": disposition}
        if by.workspace.second_person_closes:
            [state] = await by.fetch_all(rows.untyped, SQL["close_request"], id=case.id)
            first = msgspec.convert(state["close_request"], _CloseRequest | None)
            # Both must come to the same view, and of the same hits: a new one withdraws the request.
            if first is None or first.disposition != disposition:
                request = _CloseRequest(await four_eyes.person_asking(by), disposition)
                await changes.update(by, "case", case.id, close_request=as_json(request))
                return await noted(by, case, "close_asked", "ask_close", {"disposition": disposition})
            await four_eyes.require_second_person(by, first.person, "asked to close this case")
            by.require("approve")
            details["asked_by"] = first.person.name
        if alert:
            await alert_actions.mark_closed(by, alert, disposition)
            details["alert"] = alert.id
        closing = {"disposition": disposition, "actor": by.actor.name, "reason": by.actor.reason}
        await by.execute(SQL["close"], id=case.id, is_verified=by.actor.is_verified, **closing)
        return await noted(by, case, "closed", "close", details)


async def reopen_case(by: Requester, id: str | UUID) -> Case:
    """It gets a new deadline, and its subject's open alert or else the one that was closed with it."""
    by.require("approve")
    by.require_reason()
    async with by.transaction():
        case = await lock_case(by, id)
        if other := await open_case_of(by, case.about):
            raise Conflict(
                f"case {case.id} is already open"
                if other.id == case.id
                else f"this {case.subject_type} has another open case, {other.id}; work on that one"
            )
        closed_with = _closed_with(await timeline.read(by, case.id))
        await by.execute(SQL["reopen"], id=case.id, breached=case.breached)
        await noted(by, case, "reopened", "reopen", {"status": "open", "disposition": None})
        if alert := await open_alert_of(by, case.about):
            await changes.update(by, "alert", alert.id, case_id=case.id, assignee=case.assignee)
            await timeline.add(by, case.id, "alert_linked", {"alert": alert.id, "new_alert": True})
            if closed_with:
                await matches.withdraw(by, UUID(closed_with))
        elif closed_with:
            await alert_actions.reopen_alert(by, closed_with)
        return await lock_case(by, case.id)


def _closed_with(entries: list[timeline.TimelineEntry]) -> str | None:
    *_, before, closing = entries
    if "status" in closing.details:
        return closing.details.get("alert")
    # The first release did not name the alert, but closed it just before, in the same words.
    same_words = (before.actor, before.details.get("reason")) == (
        closing.actor,
        closing.details.get("reason"),
    )
    return before.details["alert"] if before.event == "alert_closed" and same_words else None
