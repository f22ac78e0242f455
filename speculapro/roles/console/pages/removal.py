"""Retention, holds and erasures."""

from aiohttp import web

from speculapro.removal import erasures, expiry, holds, periods
from speculapro.roles.console.visit import Form, Page, Visit


async def _show_retention(visit: Visit) -> web.StreamResponse:
    return visit.render("retention", retention=await periods.show_retention(visit.by))


async def _show_holds(visit: Visit) -> web.StreamResponse:
    listing = holds.list_holds(visit.by, holds.HoldFilter(status=visit.asked("status") or None))
    if visit.wants_csv:
        return await visit.csv("holds", listing, holds.Hold)
    return visit.render("holds", page=await visit.rows(listing, backwards=True), statuses=holds.STATUSES)


async def _show_erasures(visit: Visit) -> web.StreamResponse:
    return visit.render("erasures", page=await visit.rows(erasures.list_erasures(visit.by), backwards=True))


PAGES = {
    "/retention": Page(
        _show_retention,
        {
            "try": Form(expiry.dry_run),
            "set": Form(periods.set_retention, "Saved. The worker starts at once."),
        },
    ),
    "/holds": Page(
        _show_holds,
        {"add": Form(holds.add, "Placed the hold."), "release": Form(holds.release, "Released the hold.")},
    ),
    "/erasures": Page(
        _show_erasures,
        # Not back to this address, which may name them.
        {
            "erase": Form(
                erasures.ask_for_erasure, "The worker will erase them now.", lambda v, _: v.url("erasures")
            )
        },
    ),
}
