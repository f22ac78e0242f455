"""How much work is open, whose it is, and how old. Read from the counts, so a long queue costs no more."""

from datetime import date, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import msgspec

from speculapro.records.hit import SEVERITIES
from speculapro.services.postgres import rows
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import counts
from speculapro.workspace.access.requester import Requester

SQL = load_queries(__file__)
DAYS = 14
AGES = {"today": 0, "1 to 2 days": 2, "3 to 6 days": 6, "7 to 29 days": 29, "30 days or more": 36_500}


class Day(msgspec.Struct):
    date: date
    opened: int
    closed: int  # and not reopened since


class Load(msgspec.Struct):
    """Of the open ones."""

    open: int
    overdue: int
    by_severity: dict[str, int]
    by_assignee: dict[str, dict[str, int]]  # then by severity; `none` has those that are nobody's


class History(Load):
    by_age: dict[str, int]  # in the workspace's calendar days
    days: list[Day]


class Workload(msgspec.Struct):
    alerts: History
    cases: History


async def load_of(by: Requester, table: str) -> Load:
    async with by.transaction():
        found = await counts.read(by, f"{table} open")
        [late] = await by.fetch_all(rows.untyped, SQL["overdue"].format(table=table))
    load = Load(0, late["overdue"], dict.fromkeys(reversed(SEVERITIES), 0), {})
    for count in found:
        urgency, _, assignee = count.key.partition(" ")
        severity = SEVERITIES[-int(urgency)]
        load.open += count.amount
        load.by_severity[severity] += count.amount
        load.by_assignee.setdefault(assignee or "none", {})[severity] = count.amount
    return load


async def workload(by: Requester) -> Workload:
    async with by.snapshot():
        return Workload(await _history(by, "alerts"), await _history(by, "cases"))


async def _history(by: Requester, table: str) -> History:
    load, zone = await load_of(by, table), ZoneInfo(by.workspace.timezone)
    today = datetime.now(zone).date()

    async def sums(name: str, days_ago: list[int]) -> list[int]:
        """From each of these days' starts, oldest first, to the next."""
        starts = [datetime.combine(today - timedelta(n), datetime.min.time(), zone) for n in days_ago]
        found: list[dict[str, Any]] = await by.fetch_all(
            rows.untyped, SQL["sums"], name=f"{table} {name}", starts=starts
        )
        by_period = {row["period"]: row["amount"] for row in found}
        return [by_period.get(period, 0) for period in range(1, len(starts) + 1)]

    ages = await sums("open since", [*reversed(AGES.values())])
    recent = [*reversed(range(DAYS))]
    days = zip(recent, await sums("opened", recent), await sums("closed", recent), strict=True)
    return History(
        **msgspec.structs.asdict(load),
        by_age=dict(zip(AGES, reversed(ages), strict=True)),
        days=[Day(today - timedelta(ago), opened, closed) for ago, opened, closed in days],
    )
