"""One case, and its attachments."""

from itertools import chain

from aiohttp import web

from speculapro.casework import attachments, case_actions, case_closing, evidence
from speculapro.casework.cases import Case
from speculapro.roles.console import downloads
from speculapro.roles.console.pages.party import about
from speculapro.roles.console.pages.queue import TAKE_CASE, caseworkers
from speculapro.roles.console.visit import Form, Page, Visit


async def _show_case(visit: Visit) -> web.StreamResponse:
    by = visit.by
    async with by.snapshot():  # closing the case closes these hits, so its revision must be theirs
        case = await evidence.case_in_full(by, visit.part("id"))
        reasons = [
            (await evidence.summarise(by, each.id, 0)).evidence
            for each in case.alerts
            if each.status == "open"
        ]
    visit.carried["seen"] = sum(each.hit_count for each in case.alerts)
    return visit.render(
        "case",
        case=case,
        evidence=list(chain(*reasons)),
        people=await caseworkers(by),
        **await about(by, *case.about),
    )


async def _download(visit: Visit) -> web.StreamResponse:
    return downloads.file_response(
        await attachments.download(visit.by, visit.part("id"), visit.part("attachment"))
    )


def _closed(case: Case) -> str:
    return (
        "Closed the case."
        if case.status == "closed"
        else "Your decision is noted. An officer must now agree."
    )


PAGES = {
    "/cases/{id}": Page(
        _show_case,
        {
            "assign": Form(case_actions.assign_case, lambda it: f"Assigned to {it.assignee or 'nobody'}."),
            "priority": Form(case_actions.set_priority, lambda it: f"The priority is {it.priority}."),
            "note": Form(case_actions.add_note, "Added your note."),
            "attach": Form(attachments.attach, "Attached the file."),
            "escalate": Form(
                case_actions.escalate, lambda it: f"Escalated to {it.assignee or 'the officers'}."
            ),
            "send_back": Form(
                case_actions.send_back, lambda it: f"Sent back to {it.assignee or 'the queue'}."
            ),
            "close": Form(case_closing.close_case, _closed),
            "reopen": Form(case_closing.reopen_case, "Reopened the case, with a new deadline."),
            "take": TAKE_CASE,
        },
    ),
    "/cases/{id}/attachments/{attachment}": Page(_download),
}
