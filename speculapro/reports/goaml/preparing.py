"""Prepares a case's suspicious-transaction report, or a day's cash report, and keeps it."""

import asyncio
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any
from uuid import uuid4
from zoneinfo import ZoneInfo

import msgspec

from speculapro.base.errors import Conflict, Field, Invalid, NotFound, UsageError, with_fields
from speculapro.base.text import File, checked_text
from speculapro.casework import filings
from speculapro.casework.cases import Case, find_case
from speculapro.casework.filings import Report
from speculapro.operations.health import health
from speculapro.records.model import MONEY_STATUSES
from speculapro.records.money import to_major
from speculapro.reports.goaml import document, narrative, selection
from speculapro.reports.goaml.assembly import Assembly
from speculapro.reports.goaml.facts import local_time
from speculapro.reports.goaml.profiles import Unit, kept_unit
from speculapro.reports.goaml.selection import Selection
from speculapro.workspace.access.requester import Requester

_MAX_NARRATIVE_CHARS = 100_000


class Scope(msgspec.Struct, kw_only=True):
    """Which payments a case's report lists, besides those behind its hits."""

    since: datetime | None = None  # every payment of the subject from then on
    until: datetime | None = None
    leave_out: list[str] | None = None  # by their IDs


class Listed(msgspec.Struct):
    occurred_at: datetime
    external_id: str
    direction: str
    type: str
    status: str
    amount: Decimal
    customer: str
    counterparty: str


class Draft(msgspec.Struct):
    narrative: str
    payments: list[Listed]
    cautions: list[str]


async def draft_report(by: Requester, id: str, scope: Scope) -> Draft:
    """The payments that a case's report would list, and a narrative for the officer to edit."""
    by.require("read_reports")
    async with by.snapshot():
        case = await find_case(by, id)
        chosen = await selection.of_case(by, case, scope.since, scope.until, scope.leave_out or ())
        text = await narrative.draft(by, case, chosen)
    payments = [
        Listed(
            *(it.occurred_at, it.external_id, it.direction, it.type, it.status),
            to_major(it.amount_minor, by.workspace.exponent),
            it.customer,
            (it.counterparty.name or it.counterparty.identifier or it.counterparty.customer)
            if it.counterparty
            else "",
        )
        for it in (each.record for each in chosen.payments)
    ]
    return Draft(text, payments, chosen.cautions)


async def prepare_report(
    by: Requester,
    scope: Scope,
    case: str | None = None,
    cash_day: date | None = None,
    narrative: str | None = None,
) -> Report:
    """With the workspace's profile. Nothing is kept unless the unit's schema accepts it."""
    by.require("file_reports")
    return await prepare(by, await kept_unit(by), scope, case, cash_day, narrative)


async def prepare(
    by: Requester, unit: Unit, scope: Scope, case_id: str | None, cash_day: date | None, text: str | None
) -> Report:
    by.require("file_reports")
    if (case_id is None) == (cash_day is None):
        raise UsageError(*with_fields("give either {case} or {cash_day}"))
    if cash_day and (scope.since or scope.until or scope.leave_out):
        raise UsageError(*with_fields("{since}, {until} and {leave_out} are for a case's report"))
    text = text if text is None else checked_text("narrative", text, _MAX_NARRATIVE_CHARS)
    id, workspace, case = uuid4(), by.workspace, None
    async with by.snapshot():
        if cash_day:
            chosen, about = await _of_cash_day(by, unit, cash_day)
        else:
            case = await find_case(by, case_id or "")
            chosen, about = await _of_case(by, case, scope, text)
        reference = (f"CASE-{str(case.id)[:8]}" if case else f"CASH-{cash_day}") + f"-{str(id)[:8]}"
        about |= {"id": str(id), "reference": reference, "currency": workspace.currency}
        about |= {"prepared_at": local_time(workspace, datetime.now(UTC)), "prepared_by": by.actor.name}
        assembly = Assembly(by, unit.profile, about | ({"narrative": text} if text else {}))
        await assembly.load(chosen.payments, *([case.about] if case else []))

    def written() -> bytes:
        report = assembly.report(
            "cash" if cash_day else "suspicious", chosen.payments, case.about if case else None
        )
        return document.write(unit.schema, report)

    prepared = filings.Prepared(
        id=id,
        case=case.id if case else None,
        cash_day=cash_day,
        file=File(f"{reference}.xml", await asyncio.to_thread(written)),
        transactions=len(chosen.payments),
        total_minor=sum(
            it.record.amount_minor for it in chosen.payments if it.record.status in MONEY_STATUSES
        ),
        customers=sorted(assembly.customers),
        cautions=[*chosen.cautions, *await _cautions(by, unit)],
    )
    return await filings.keep(by, prepared)


async def _of_case(
    by: Requester, case: Case, scope: Scope, text: str | None
) -> tuple[Selection, dict[str, Any]]:
    if case.disposition in selection.DISMISSED:
        raise Conflict(f"case {case.id} was closed as {case.disposition}; to report it, reopen it")
    chosen = await selection.of_case(by, case, scope.since, scope.until, scope.leave_out or ())
    rules = sorted({rule for alert in await selection.suspect_alerts(by, case) for rule in alert.rules})
    about = {"case": str(case.id), "subject": case.subject_name, "rules": rules}
    return chosen, about | {"narrative": text or await narrative.draft(by, case, chosen)}


async def _of_cash_day(by: Requester, unit: Unit, day: date) -> tuple[Selection, dict[str, Any]]:
    terms, currency = unit.profile.cash_terms, by.workspace.currency
    if terms is None:
        raise Invalid("a cash report needs the profile's section cash_payments, which it lacks")
    if not date(1970, 1, 2) <= day < datetime.now(ZoneInfo(by.workspace.timezone)).date():
        raise UsageError(Field("cash_day", day), f" must be a day that has ended in {by.workspace.timezone}")
    chosen = await selection.of_cash_day(by, day, terms)
    filed = filings.list_reports(by, filings.ReportFilter(cash_day=day, filed=True))
    chosen.cautions += [f"report {each.id} for this day has already been filed" async for each in filed]
    reach = f"{terms.threshold} {currency}{' for one customer' * (terms.per == 'day')}"
    if not chosen.payments:
        doubts = "".join(f", but {each}" for each in await _cautions(by, None))
        raise NotFound(f"no payments of type {' or '.join(terms.types)} reach {reach} on {day}{doubts}")
    return chosen, {"day": day.isoformat(), "narrative": f"Cash payments on {day} that reach {reach}."}


async def _cautions(by: Requester, unit: Unit | None) -> list[str]:
    state = next(each.state for each in (await health(by)).roles if each.role == "persist")
    said = [f"the persister is {state}, so payments or their updates may be missing"] * (state != "current")
    if unit and unit.schema.unchecked:
        said.append(f"the schema's XSD 1.1 assertions were not checked: {unit.schema.unchecked}")
    return said
