"""Finding a party, and everything known about one."""

from contextlib import suppress
from datetime import timedelta
from typing import Any

from aiohttp import web

from speculapro.base.errors import UserError
from speculapro.base.times import parse_since
from speculapro.casework import alerts, case_actions, cases
from speculapro.removal import holds
from speculapro.roles.console import charts
from speculapro.roles.console.visit import Form, Page, Visit
from speculapro.services.postgres.listing import Listing
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties import search, transactions
from speculapro.workspace.parties.activity import Activity, party_activity
from speculapro.workspace.parties.names import NamedParty
from speculapro.workspace.parties.profile import show_party

PERIODS_DAYS = (7, 30, 90, 365)
ONWARD_DAYS = 30
MAX_HOPS = 3  # beyond the first, on each side
_RELATED, _EARLIER_SHOWN, _TRANSACTIONS_SHOWN = 3, 5, 25


async def about(by: Requester, kind: str, ref: str) -> dict[str, Any]:
    """Who a party is, and the newest alerts and cases about it, its owners or its accounts."""
    party = await show_party(by, kind, ref)
    related = [
        NamedParty(kind, party.ref, party.display_name),
        *(party.owners + party.accounts + party.ours)[:_RELATED],
    ]
    known: dict[str, Any] = {"party": party, "owner": None, "earlier": [], "has_more": []}
    if len(party.owners) == 1:
        known["owner"] = await show_party(by, "customer", party.owners[0].ref)
    for each in related:
        subject: dict[str, Any] = {"subject_type": each.kind, "subject": each.ref}
        listings: dict[str, Listing[Any]] = {
            "case": cases.list_cases(by, cases.CaseFilter(**subject), "newest"),
            "alert": alerts.list_alerts(by, alerts.AlertFilter(**subject), "newest"),
        }
        for noun, listing in listings.items():
            page = await listing.page(_EARLIER_SHOWN)
            known["earlier"] += [(noun, item) for item in page.items if item.subject == each.ref]
            known["has_more"] += [(noun, each)] * bool(page.next)
    known["earlier"].sort(key=lambda pair: pair[1].opened_at, reverse=True)
    return known


async def _show_party(visit: Visit) -> web.StreamResponse:
    by = visit.by
    known = await about(by, visit.asked("kind", "customer"), visit.request.query.get("ref", ""))
    party = known["party"]
    wanted = transactions.TransactionFilter(
        direction=visit.asked("direction") or None,
        **{
            name: parse_since(visit.asked(name) or None, by.workspace.timezone) for name in ("since", "until")
        },
        type=visit.asked("type") or None,
    )
    listing = await transactions.list_transactions(by, party.kind, party.ref, wanted)
    if visit.wants_csv:
        return await visit.csv("transactions", listing, transactions.Transaction)
    days = next((each for each in PERIODS_DAYS if str(each) == visit.asked("days")), 30)
    activity = await party_activity(by, party.kind, party.ref, days)
    held = holds.HoldFilter(status="active", customer=party.ref)
    hops = [await _follow(visit, activity, side, days) for side in ("in", "out")]
    return visit.render(
        "party",
        **known,
        activity=activity,
        is_held=party.kind == "customer" and bool((await holds.list_holds(by, held).page(1)).items),
        days=days,
        periods=PERIODS_DAYS,
        network=charts.network(party.display_name, *hops),
        max_hops=MAX_HOPS,
        onward_days=ONWARD_DAYS,
        page=await visit.rows(listing, backwards=True, size=_TRANSACTIONS_SHOWN),
    )


async def _follow(visit: Visit, activity: Activity, side: str, days: int) -> list[charts.Hop]:
    """The query names the party to follow at each hop, back to its payers or on to its payees."""
    trail, hops = visit.request.query.getall(side, [])[:MAX_HOPS], []
    until, note = activity.until, ""
    if until and side == "out":  # money moves on after its payer has stopped
        until, days = until + timedelta(ONWARD_DAYS), days + ONWARD_DAYS
    for wanted in (*trail, None):
        flows = activity.payers if side == "in" else activity.payees
        followed = next((each for each in flows.largest if f"{each.kind}:{each.ref}" == wanted), None)
        hops.append(charts.Hop(flows, followed, note))
        if followed is None:
            break
        # Where a counterparty is our own customer, its own records say more than its payers' do.
        party = await show_party(visit.by, followed.kind, followed.ref)
        own = party.ours[0] if party.ours else party
        activity = await party_activity(visit.by, own.kind, own.ref, days, until)
        note = f"{followed.label} has too many transactions: only its newest {activity.records:,} are drawn."
        note *= activity.is_cut_short
    return hops


async def _search(visit: Visit) -> web.StreamResponse:
    by, found = visit.by, {}
    if text := visit.asked("q"):
        found = {
            "parties": await search.find_parties(by, text),
            "payments": await transactions.find_payments(by, text),
        }
        for noun, find in (("alert", alerts.find_alert), ("case", cases.find_case)):
            with suppress(UserError):
                found[noun] = await find(by, text)
    return visit.render("search", found=found)


PAGES = {
    "/party": Page(
        _show_party,
        {"case": Form(case_actions.open_case, "Opened a case.", lambda v, it: v.url("cases", it.id))},
    ),
    "/search": Page(_search),
}
