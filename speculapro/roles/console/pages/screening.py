"""Screening lists, and checking a name against them."""

from aiohttp import web

from speculapro.names.entries import LOWEST_SCORE, Entry, Match
from speculapro.roles.console.visit import Form, Page, Visit
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.screening import watchlists


async def _show_lists(visit: Visit) -> web.StreamResponse:
    return visit.render("screening", lists=await watchlists.summaries(visit.by))


async def _check_lines(by: Requester, text: str, birth_date: str = "", weaker: bool = False) -> list[Match]:
    names = [line for line in text.split("\n") if line.strip()] or [text]
    return await watchlists.check_names(
        by, names, birth_date.strip(), threshold=LOWEST_SCORE if weaker else None
    )


async def _show_list(visit: Visit) -> web.StreamResponse:
    name = visit.part("list")
    entries = await watchlists.list_entries(visit.by, name, visit.asked("search"))
    if visit.wants_csv:
        return await visit.csv(name, entries, Entry)
    summary = await watchlists.show_list(visit.by, name)
    return visit.render("watchlist", list=summary, page=await visit.rows(entries))


_IMPORT = Form(watchlists.import_files)
PAGES = {
    "/screening": Page(_show_lists, {"check": Form(_check_lines), "import": _IMPORT}),
    "/screening/{list}": Page(
        _show_list,
        {
            "import": _IMPORT,
            "set": Form(watchlists.set_threshold, "Set the threshold."),
            "remove": Form(
                watchlists.remove_list, "Removed the list.", lambda visit, _: visit.url("screening")
            ),
        },
    ),
}
