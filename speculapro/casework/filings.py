"""The reports that have been prepared for the financial intelligence unit, and their filing."""

import hashlib
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import msgspec

from speculapro.base.errors import Action, Conflict, Field, NotFound, UsageError
from speculapro.base.text import File, checked_text
from speculapro.casework import changes, timeline
from speculapro.casework.cases import lock_case
from speculapro.records.money import to_major
from speculapro.services.postgres import rows
from speculapro.services.postgres.listing import Listing
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import audit
from speculapro.workspace.access.requester import Requester

SQL = load_queries(__file__)
_MAX_REFERENCE_CHARS = 255


class Report(msgspec.Struct, kw_only=True):
    id: UUID
    kind: str  # suspicious or cash
    case: UUID | None
    cash_day: date | None
    name: str  # of its file
    sha256: str
    transactions: int
    total: Decimal  # of those, in the base currency
    cautions: list[str]  # what may be missing from it, or was not checked
    prepared_at: datetime
    prepared_by: str
    filed_at: datetime | None
    filed_by: str | None
    reference: str | None  # the unit's


class ReportFilter(msgspec.Struct, kw_only=True):
    id: UUID | None = None
    case: UUID | None = None
    cash_day: date | None = None
    filed: bool | None = None


class Prepared(msgspec.Struct, kw_only=True):
    id: UUID
    case: UUID | None
    cash_day: date | None
    file: File
    transactions: int
    total_minor: int
    customers: list[str]
    cautions: list[str]


def list_reports(by: Requester, wanted: ReportFilter) -> Listing[Report]:
    """Oldest first."""

    def report(total_minor: Decimal, **row: Any) -> Report:
        return Report(total=to_major(int(total_minor), by.workspace.exponent), **row)

    is_filed = "%(filed)s = (filed_at IS NOT NULL)"
    return by.listing(report, SQL["list"], ("prepared_at", "id"), wanted, filed=is_filed)


async def show_report(by: Requester, id: str | UUID) -> Report:
    wanted = await rows.find_id(by.conn, by.workspace.id, "reports", "report", id)
    if found := await list_reports(by, ReportFilter(id=wanted)).first():
        return found
    raise NotFound(f"{by.workspace.name} has no report {wanted}; see ", Action("reports list"))


async def keep(by: Requester, prepared: Prepared) -> Report:
    """A report is never changed. To correct one, prepare another."""
    file = prepared.file
    facts = {"report": prepared.id, "name": file.name, "sha256": hashlib.sha256(file.content).hexdigest()}
    async with by.transaction():
        fields = msgspec.structs.asdict(prepared)
        await by.execute(SQL["add"], **fields, **facts, content=file.content, by=by.actor.name)
        await _note(by, prepared.case, "prepare", "report_prepared", facts)
        return await show_report(by, prepared.id)


async def download(by: Requester, id: str | UUID) -> File:
    by.require("read_reports")
    report = await show_report(by, id)
    [file] = await by.fetch_all(File, SQL["content"], id=report.id)
    return file


async def mark_filed(
    by: Requester, id: str | UUID, reference: str | None = None, at: datetime | None = None
) -> Report:
    """Say that you have sent it to the unit: now, or `at` an earlier time. Its reference may follow later."""
    by.require("file_reports")
    reference = checked_text("reference", reference, _MAX_REFERENCE_CHARS) if reference else None
    async with by.transaction():
        await by.execute(SQL["lock"], id=(await show_report(by, id)).id)
        report = await show_report(by, id)
        if report.filed_at and (report.reference or at or not reference):
            known = f", as {report.reference}" if report.reference else "; only its reference can be added"
            raise Conflict(f"report {report.id} was already filed by {report.filed_by}{known}")
        if at and not report.prepared_at.replace(second=0, microsecond=0) <= at <= datetime.now(UTC):
            raise UsageError(Field("at"), " must be after the report was prepared, and not in the future")
        await by.execute(SQL["file"], id=report.id, at=at, by=by.actor.name, reference=reference)
        filed = await show_report(by, report.id)
        facts = {"report": filed.id, "name": filed.name, "filed_at": filed.filed_at, "reference": reference}
        steps = ("set_reference", "report_referenced") if report.filed_at else ("file", "report_filed")
        await _note(by, report.case, *steps, facts)
        return filed


async def _note(by: Requester, case: UUID | None, action: str, event: str, facts: dict[str, Any]) -> None:
    """Also on a closed case: the unit's answer may take weeks."""
    if case:
        await lock_case(by, case)
        await changes.update(by, "case", case)
        await timeline.add(by, case, event, facts)
    await audit.record(by, f"report.{action}", case or facts["report"], after=facts)
