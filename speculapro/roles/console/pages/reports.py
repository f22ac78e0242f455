"""Reports for the financial intelligence unit, the summary, and a case's export."""

from contextlib import suppress
from typing import Any

from aiohttp import web

from speculapro.base.errors import NotFound
from speculapro.base.times import parse_time
from speculapro.casework import cases, filings
from speculapro.reports import case_export, pages, summary
from speculapro.reports.goaml import preparing, profiles
from speculapro.roles.console import downloads
from speculapro.roles.console.visit import Form, Page, Visit
from speculapro.workspace.parties.names import display_names

_ROWS_SHOWN = 200


def _period(visit: Visit, since: str = "") -> dict[str, Any]:
    texts = {"since": visit.asked("since", since), "until": visit.asked("until")}
    zone = visit.by.workspace.timezone
    return {name: parse_time(name, text, zone) if text else None for name, text in texts.items()}


async def _show_reports(visit: Visit) -> web.StreamResponse:
    wanted = filings.ReportFilter(filed={"yes": True, "no": False}.get(visit.asked("filed")))
    if visit.wants_csv:
        return await visit.csv("reports", filings.list_reports(visit.by, wanted), filings.Report)
    return visit.render(
        "reports", page=await visit.rows(filings.list_reports(visit.by, wanted), backwards=True)
    )


async def _show_report(visit: Visit) -> web.StreamResponse:
    return visit.render("report", report=await filings.show_report(visit.by, visit.part("id")))


async def _download(visit: Visit) -> web.StreamResponse:
    return downloads.file_response(await filings.download(visit.by, visit.part("id")))


async def _show_draft(visit: Visit) -> web.StreamResponse:
    by = visit.by
    by.require("file_reports")
    case, left_out = await cases.find_case(by, visit.part("id")), visit.request.query.getall("leave_out", [])
    draft = await preparing.draft_report(
        by, str(case.id), preparing.Scope(**_period(visit), leave_out=left_out)
    )
    name = (await display_names(by, [case.about]))[case.about]
    return visit.render(
        "report_draft", case=case, name=name, draft=draft, left_out=left_out, most=_ROWS_SHOWN
    )


async def _export_case(visit: Visit) -> web.StreamResponse:
    return downloads.file_response(await case_export.export_case(visit.by, visit.part("id")))


async def _show_summary(visit: Visit) -> web.StreamResponse:
    by, period = visit.by, _period(visit, "30d")
    if kind := visit.asked("format"):
        return downloads.file_response(
            await pages.summary_file(by, **period, kind="csv" if kind == "csv" else "html")
        )
    return visit.render("summary", summary=await summary.summarise(by, **period), most=_ROWS_SHOWN)


async def _show_profile(visit: Visit) -> web.StreamResponse:
    kept = None
    with suppress(NotFound):
        kept = await profiles.show_profile(visit.by)
    return visit.render("profile", kept=kept)


_PREPARE = Form(
    preparing.prepare_report,
    "The unit's schema accepts the report. Download it, and send it to the unit.",
    lambda visit, report: visit.url("reports", report.id),
)
PAGES = {
    "/reports": Page(_show_reports, {"prepare": _PREPARE}),
    "/reports/{id}": Page(_show_report, {"filed": Form(filings.mark_filed, "Recorded the filing.")}),
    "/reports/{id}/file": Page(_download),
    "/cases/{id}/report": Page(_show_draft, {"prepare": _PREPARE}),
    "/cases/{id}/export": Page(_export_case),
    "/summary": Page(_show_summary),
    "/profile": Page(_show_profile, {"set": Form(profiles.set_profile, "Saved the profile.")}),
}
