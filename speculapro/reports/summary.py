"""How the monitoring did in a period, as tables that every format shows alike."""

from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import msgspec

from speculapro.base.errors import Field, UsageError
from speculapro.records.money import to_major
from speculapro.removal.periods import show_retention
from speculapro.services.postgres import rows
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace.access.requester import Requester

SQL = load_queries(__file__)
MAX_DAYS = 3700
_INCOMPLETE = "Retention has removed data from before {:%Y-%m-%d}, so these figures may be too low."
# Each is a statement of that name, whose first column names the row.
_SECTIONS = {
    "totals": ("In all", ""),
    "days": ("By day", "Payments are completed or pending ones, by the day on which they were made."),
    "volumes": (
        "Volumes",
        "Stored payments at their latest status and amount. A transfer between two customers is there once"
        " in and once out. Reversals have rows of their own, and are not taken off the others.",
    ),
    "rules": (
        "Alerts and dispositions by rule",
        "An alert counts for each of its rules. Dispositions are of the alerts closed in the period. The"
        " false-positive rate leaves duplicates out.",
    ),
    "deadlines": (
        "Deadlines",
        "Met and missed are of those closed in the period. One that was reopened counts by its last closing,"
        " and as missed if it ever was.",
    ),
    "workload": ("Workload", "What each person closed or filed in the period."),
    "filings": ("Filings", "Reports that were prepared or filed in the period."),
    "rule_changes": ("Rule changes", "From the audit log."),
    "screening": ("Screening lists", "Imports, from the audit log."),
}


class Section(msgspec.Struct):
    name: str
    title: str
    note: str
    rows: list[dict[str, Any]]  # the first value of each names it


class Summary(msgspec.Struct):
    workspace: str
    since: datetime
    until: datetime  # not included
    timezone: str
    currency: str
    sections: list[Section]
    caution: str = ""

    def rows_of(self, name: str) -> list[dict[str, Any]]:
        return next(each.rows for each in self.sections if each.name == name)


class Figure(msgspec.Struct):
    section: str
    item: str
    measure: str
    value: Any


async def summarise(by: Requester, since: datetime, until: datetime | None = None) -> Summary:
    """Volumes, alerts, dispositions, deadlines, workload, filings and rule changes. By default until now."""
    workspace, now = by.workspace, datetime.now(UTC)
    until = min(until or now, now)
    if not 0 < (until - since).total_seconds() <= MAX_DAYS * 86400:
        raise UsageError(
            Field("since"), f" must be in the past, and up to {MAX_DAYS:,} days before ", Field("until")
        )
    params = {"since": since, "until": until, "zone": workspace.timezone}
    async with by.snapshot():
        found = {
            name: await by.fetch_all(rows.untyped, SQL[name], **params)
            for name in _SECTIONS
            if name != "volumes"
        }
        _add_payments(found, await by.fetch_all(rows.untyped, SQL["payments"], **params))

    def shown(row: dict[str, Any]) -> dict[str, Any]:
        return {
            key.removesuffix("_minor"): to_major(int(value), workspace.exponent)
            if key.endswith("_minor")
            else value
            for key, value in row.items()
        }

    sections = [Section(name, *texts, list(map(shown, found[name]))) for name, texts in _SECTIONS.items()]
    complete = (await show_retention(by)).complete_since
    caution = _INCOMPLETE.format(complete) if complete and since < complete else ""
    return Summary(workspace.name, since, until, workspace.timezone, workspace.currency, sections, caution)


def _add_payments(found: dict[str, list[dict[str, Any]]], payments: list[dict[str, Any]]) -> None:
    """The records are read once, for three sections."""
    days, volumes = {row["day"]: row for row in found["days"]}, dict[str, dict[str, Any]]()
    for each in payments:
        kind = f"{each['direction']} {each['type']}, {each['status']}"
        row = volumes.setdefault(kind, {"kind": kind, "payments": 0, "amount_minor": Decimal(0)})
        row["payments"] += each["payments"]
        row["amount_minor"] += each["amount_minor"]
        if each["status"] in ("completed", "pending"):
            for total in (found["totals"][0], days[each["day"]]):
                total["payments"] += each["payments"]
                if (key := f"money_{each['direction']}_minor") in total:
                    total[key] += each["amount_minor"]
    found["volumes"] = [volumes[kind] for kind in sorted(volumes)]


def figures(summary: Summary) -> Iterator[Figure]:
    """One value to a row, which suits a pivot table."""
    if summary.caution:
        yield Figure("totals", "all", "caution", summary.caution)
    for section in summary.sections:
        for row in section.rows:
            (_, item), *values = row.items()
            name = item.isoformat() if isinstance(item, datetime) else str(item)
            yield from (Figure(section.name, name, measure, value) for measure, value in values)
