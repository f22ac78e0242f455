"""One alert: why it fired, and whom it is about. And the hits, whether or not they raised one."""

from contextlib import suppress
from typing import Any

from aiohttp import web

from speculapro.base.errors import NotFound, UserError
from speculapro.casework import alert_actions, case_actions, evidence, hits
from speculapro.casework.cases import Case
from speculapro.operations.explain import ExplainedHit, Explanation, explain_hit
from speculapro.records.hit import SEVERITIES
from speculapro.roles.console.pages.party import about
from speculapro.roles.console.pages.queue import TAKE_ALERT, caseworkers
from speculapro.roles.console.visit import Form, Page, Visit
from speculapro.workspace import audit
from speculapro.workspace.access.requester import Requester

_HITS_SHOWN, _HISTORY_SHOWN = 10, 20
_RECORDS_EXPLAINED = 300


async def _show_alert(visit: Visit) -> web.StreamResponse:
    by = visit.by
    async with by.snapshot():  # the revision in the form must be that of the hits on the page
        alert = await evidence.summarise(by, visit.part("id"), 0)
        listed = hits.list_hits(by, hits.HitFilter(alert=alert.id))
        page = await visit.rows(listed, backwards=True, size=_HITS_SHOWN)
    visit.carried["seen"] = alert.hit_count  # any reload renews the revision, so it must point out new hits
    gravest_first = sorted(alert.evidence, key=lambda each: -SEVERITIES.index(each.newest.severity))
    explained = None
    with suppress(UserError):  # a rule that this release cannot read; the page still has the values
        explained = await explain_hit(
            by, visit.asked("hit") or str(gravest_first[0].newest.id), _RECORDS_EXPLAINED
        )
    if explained and explained.hit.alert != alert.id:
        raise NotFound("that hit is not in this alert")
    history = audit.list_entries(by, audit.EntryFilter(target=str(alert.id)))
    return visit.render(
        "alert",
        alert=alert,
        evidence=gravest_first,
        page=page,
        **_explanation(explained),
        **await about(by, *alert.about),
        history=(await history.page(_HISTORY_SHOWN, backwards=True)).items,
        people=await caseworkers(by),
    )


def _explanation(explained: ExplainedHit | None) -> dict[str, Any]:
    """Features that were made of the same transactions are shown together."""
    groups: dict[object, list[Explanation]] = {}
    for each in explained.features if explained else ():
        made_of = tuple(
            (one.external_id, one.direction, one.undone, one.of)
            for one in (*each.transactions, *each.undone_transactions)
        )
        groups.setdefault((each.window_start, each.window_end, made_of), []).append(each)
    return {"explained": explained, "groups": list(groups.values())}


async def _show_hits(visit: Visit) -> web.StreamResponse:
    given: dict[str, Any] = {name: visit.asked(name) or None for name in ("rule", "subject", "external_id")}
    shadow = {"yes": True, "no": False}.get(visit.asked("shadow"))
    listing = hits.list_hits(visit.by, hits.HitFilter(shadow=shadow, **given))
    if visit.wants_csv:
        return await visit.csv("hits", listing, hits.StoredHit)
    return visit.render("hits", page=await visit.rows(listing, backwards=True))


async def _show_hit(visit: Visit) -> web.StreamResponse:
    return visit.render("hit", **_explanation(await explain_hit(visit.by, visit.part("id"))))


async def _open_case(by: Requester, id: str, priority: str | None = None) -> Case:
    return await case_actions.open_case(by, id, priority=priority)


PAGES = {
    "/alerts/{id}": Page(
        _show_alert,
        {
            "assign": Form(alert_actions.assign_alert, lambda it: f"Assigned to {it.assignee or 'nobody'}."),
            "close": Form(alert_actions.close_alert, "Closed the alert."),
            "reopen": Form(alert_actions.reopen_alert, "Reopened the alert, with a new deadline."),
            "case": Form(_open_case, "Opened a case.", lambda visit, case: visit.url("cases", case.id)),
            "take": TAKE_ALERT,
        },
    ),
    "/hits": Page(_show_hits),
    "/hits/{id}": Page(_show_hit),
}
