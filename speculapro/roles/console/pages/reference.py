"""What rules read or heed: lists, suppressions, parties and exchange rates."""

from pathlib import PurePath

from aiohttp import web

from speculapro.records.entities import PARTY_KINDS
from speculapro.roles.console.visit import Form, Page, Visit
from speculapro.workspace import suppressions
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties import party_import, party_upload
from speculapro.workspace.parties.names import display_names
from speculapro.workspace.reference import lists, rates
from speculapro.workspace.rules import deployment

_RATES_SHOWN = 200


async def _show_lists(visit: Visit) -> web.StreamResponse:
    return visit.render("lists", lists=await lists.summaries(visit.by))


async def _show_list(visit: Visit) -> web.StreamResponse:
    name = visit.part("name")
    items = await lists.list_items(visit.by, name, visit.asked("prefix") or None)
    if visit.wants_csv:
        return await visit.csv(name, items, lists.Item)
    return visit.render("list", list=await lists.show_list(visit.by, name), page=await visit.rows(items))


async def _add_lines(by: Requester, name: str, text: str) -> lists.Change:
    return await lists.add(by, name.strip(), [item for line in text.split("\n") if (item := line.strip())])


async def _show_suppressions(visit: Visit) -> web.StreamResponse:
    by = visit.by
    listing = suppressions.list_suppressions(
        by, suppressions.SuppressionFilter(status=visit.asked("status") or None)
    )
    if visit.wants_csv:
        return await visit.csv("suppressions", listing, suppressions.Suppression)
    return visit.render(
        "suppressions",
        page=await visit.rows(listing, backwards=True),
        statuses=suppressions.STATUSES,
        rules=[each.rule for each in await deployment.list_deployments(by)],
        kinds=PARTY_KINDS,
    )


async def _show_parties(visit: Visit) -> web.StreamResponse:
    listing = party_import.list_parties(
        visit.by, party_import.PartyFilter(kind=visit.asked("kind", "customer"))
    )
    if visit.wants_csv:
        return await visit.csv("parties", listing, party_import.ListedParty)
    page = await visit.rows(listing)
    names = await display_names(visit.by, ((each.kind, each.ref) for each in page.items))
    return visit.render("parties", page=page, names=names, kinds=PARTY_KINDS)


async def _import_parties(
    by: Requester,
    *,
    content: bytes,
    name: str,
    kind: str | None = None,
    source: str = "",
    replace: bool = False,
    mapping: str | None = None,
) -> party_upload.ImportedFile:
    """A file that names no source is its own, so that it cannot erase another's designations."""
    source = source.strip() or PurePath(name).stem
    return await party_upload.import_file(by, content, kind, source=source, replace=replace, mapping=mapping)


def _imported(done: party_upload.ImportedFile) -> str:
    counts = f"{done.new + done.filled_in:,} new, {done.changed:,} changed, {done.unchanged:,} unchanged"
    return " ".join((f"Imported: {counts}.", *(f"{each[:1].upper()}{each[1:]}." for each in done.notes)))


async def _show_rates(visit: Visit) -> web.StreamResponse:
    found = sorted(await rates.list_rates(visit.by), key=lambda each: (-each.date.toordinal(), each.currency))
    return visit.render("rates", page=visit.some(found, _RATES_SHOWN))


_ADD = Form(_add_lines, lambda it: f"Added {it.added:,}.", lambda visit, it: visit.url("lists", it.name))
PAGES = {
    "/lists": Page(_show_lists, {"add": _ADD}),
    "/lists/{name}": Page(
        _show_list, {"add": _ADD, "remove": Form(lists.remove, lambda it: f"Removed {it.removed:,}.")}
    ),
    "/suppressions": Page(
        _show_suppressions,
        {
            "create": Form(
                suppressions.create,
                "Asked for the suppression. It does nothing until an officer approves it.",
                lambda visit, _: visit.url("suppressions"),
            ),
            "approve": Form(suppressions.approve, "Approved the suppression."),
            "revoke": Form(suppressions.revoke, "Revoked the suppression."),
        },
    ),
    "/parties": Page(_show_parties, {"import": Form(_import_parties, _imported)}),
    "/rates": Page(
        _show_rates,
        {
            "set": Form(rates.set_rate, "Set the rate."),
            "remove": Form(rates.remove_rate, "Removed the rate."),
        },
    ),
}
