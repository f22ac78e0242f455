"""The queues of alerts and of cases."""

from functools import partial
from typing import Any

from aiohttp import web

from speculapro.base.errors import Invalid
from speculapro.casework import alert_actions, alerts, bulk, case_actions, cases, queue, workload
from speculapro.records.hit import SEVERITIES
from speculapro.roles.console.visit import Form, Page, Visit
from speculapro.services.postgres.listing import Listing
from speculapro.workspace.access import users
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties.names import display_names
from speculapro.workspace.rules import deployment


async def caseworkers(by: Requester) -> list[users.User]:
    return [user async for user in users.list_users(by) if user.may("casework")]


def _filters(visit: Visit) -> dict[str, Any]:
    status = visit.asked("status", "open")
    return {
        "status": None if status == "all" else status,
        **{
            name: visit.asked(name) or None
            for name in ("search", "rule", "assignee", "disposition", "subject")
        },
        **{name: bool(visit.asked(name)) or None for name in ("overdue", "breached")},
    }


def _sort(visit: Visit) -> str:
    return visit.asked("sort", "severity" if visit.asked("status", "open") == "open" else "newest")


async def _show_alerts(visit: Visit) -> web.StreamResponse:
    wanted = alerts.AlertFilter(severity=visit.asked("severity") or None, **_filters(visit))
    return await _show(visit, "alerts", alerts.list_alerts(visit.by, wanted, _sort(visit)))


async def _show_cases(visit: Visit) -> web.StreamResponse:
    own: dict[str, Any] = {
        "priority": visit.asked("priority") or None,
        "for_officer": bool(visit.asked("for_officer")) or None,
    }
    wanted = cases.CaseFilter(**own | _filters(visit))
    return await _show(visit, "cases", cases.list_cases(visit.by, wanted, _sort(visit)))


async def _show(visit: Visit, table: str, listing: Listing[Any]) -> web.StreamResponse:
    if visit.wants_csv:
        return await visit.csv(table, listing, alerts.Alert if table == "alerts" else cases.Case)
    page = await visit.rows(listing)
    rules = await deployment.list_deployments(visit.by)
    ranks = {each.rule: -SEVERITIES.index(each.severity) for each in rules if each.severity in SEVERITIES}
    return visit.render(
        "queue",
        table=table,
        page=page,
        names=await display_names(visit.by, (each.about for each in page.items)),
        load=await workload.load_of(visit.by, table),
        people=await caseworkers(visit.by),
        rules=[each.rule for each in rules],
        gravest_first=partial(sorted, key=lambda rule: ranks.get(rule, 0)),
        sort=_sort(visit),
        sorts=alerts.SORTS if table == "alerts" else queue.SORTS,
    )


def _seen(chosen: list[str]) -> list[bulk.Seen]:
    """A row's box holds its ID and the revision that the row showed."""
    pairs = [each.partition("@") for each in chosen]
    if not all(revision.isascii() and revision.isdigit() and len(revision) < 19 for *_, revision in pairs):
        raise Invalid("the form was damaged; load the page again")
    return [bulk.Seen(id, int(revision)) for id, _, revision in pairs]


def _bulk_forms(noun: str, assign_all: Any, close_all: Any) -> dict[str, Form]:
    async def assign(by: Requester, chosen: list[str], assignee: str) -> bulk.Outcome:
        outcome: bulk.Outcome = await assign_all(by, [each.id for each in _seen(chosen)], assignee)
        return outcome

    async def close(by: Requester, chosen: list[str], disposition: str) -> bulk.Outcome:
        outcome: bulk.Outcome = await close_all(by, _seen(chosen), disposition)
        return outcome

    def told(verb: str, outcome: bulk.Outcome) -> str:
        """Nothing if any was refused, so that the page itself says which and why."""
        done = f"{verb} {len(outcome.done)} {noun}{'s' * (len(outcome.done) != 1)}."
        return "" if outcome.refused or outcome.waiting else done

    return {
        "assign": Form(assign, lambda outcome: told("Assigned", outcome)),
        "close": Form(close, lambda outcome: told("Closed", outcome)),
    }


TAKE_ALERT = Form(
    alert_actions.take_next_alert, "This alert is now yours.", lambda v, it: v.url("alerts", it.id)
)
TAKE_CASE = Form(case_actions.take_next_case, "This case is now yours.", lambda v, it: v.url("cases", it.id))
PAGES = {
    "/alerts": Page(
        _show_alerts, {"take": TAKE_ALERT, **_bulk_forms("alert", bulk.assign_alerts, bulk.close_alerts)}
    ),
    "/cases": Page(
        _show_cases, {"take": TAKE_CASE, **_bulk_forms("case", bulk.assign_cases, bulk.close_cases)}
    ),
}
