"""Chooses the period that a claimed rule searches, from what is due, what came late and what was asked."""

from datetime import datetime, timedelta
from typing import NamedTuple

from speculapro.consumer import reports
from speculapro.detection.leases import Claim
from speculapro.detection.timetable import Stretch, next_stretch, reach
from speculapro.rules.definition import RunningRule
from speculapro.rules.schedule import Schedule
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.stored_records import filled_in

SQL = load_queries(__file__)
_JUST = timedelta.resolution


class Task(NamedTuple):
    claim: Claim
    running: RunningRule
    schedule: Schedule
    stretch: Stretch
    start: datetime  # it stands for the due times after this
    horizon: int | None  # None if it did not look for late records
    notes: list[str]
    caution: str | None

    def missed_since(self, *, failed: bool) -> datetime | None:
        """A failed run is not tried again unasked, or one bad day would hold up every later one."""
        missed, whole_from = self.claim.missed_since, min(self.start, self.claim.asked_since or self.start)
        if failed:
            return min(missed or self.start, self.start)
        if self.schedule.pattern:
            whole_from = min(whole_from, self.stretch.since + reach(self.schedule))
        return missed if missed and missed < whole_from else None


async def plan(by: Requester, claim: Claim, running: RunningRule) -> Task:
    schedule, zone = running.rule.schedule, by.workspace.timezone
    assert schedule
    # Not while it catches up, or a trickle of late records would keep it from ever reaching the present.
    horizon, late_from, notes = (
        (None, None, []) if claim.is_catching_up else await _late(by, claim, schedule, running.rule.statuses)
    )
    again = [at - _JUST for at in (late_from, await _asked_from(by, claim)) if at]
    covered = min(filter(None, [claim.covered_until, *again]), default=None)
    stretch = next_stretch(schedule, zone, covered, claim.at)
    if claim.asked_at and stretch.until < claim.at < next(schedule.due_after(stretch.until, zone)):
        stretch.moments.append(claim.at)
    start = covered or claim.at - _JUST
    return Task(claim, running, schedule, stretch, start, horizon, notes, await _about_persister(by))


async def _late(
    by: Requester, claim: Claim, schedule: Schedule, statuses: tuple[str, ...]
) -> tuple[int, datetime | None, list[str]]:
    """The new horizon, how far back late records send this run, and what it leaves out."""
    covered = claim.covered_until or claim.at
    if schedule.pattern:
        before = next_stretch(schedule, by.workspace.timezone, covered, claim.at).since + reach(schedule)
    else:  # any answer that was given without a record may be another with it
        before = covered + _JUST
    params = claim.row | {"lookback": schedule.lookback, "before": before, "is_query": bool(schedule.sql)}
    params["statuses"] = list(statuses)
    cursor = await by.conn.execute(filled_in(SQL["late"]), params, prepare=False)
    [(horizon, late_from, too_late, oldest)] = await cursor.fetchall()
    if not too_late or (claim.asked_since and claim.asked_since <= oldest):
        return horizon, late_from, []
    note = (
        f"it left out records that came too late ({too_late:,});"
        f" to search them, run it since {oldest - timedelta(days=1):%Y-%m-%d}"
    )
    return horizon, late_from, [note]


async def _asked_from(by: Requester, claim: Claim) -> datetime | None:
    """No earlier than the first record, so that a slip of the pen does not start centuries of runs."""
    if not claim.asked_since:
        return None
    [(first,)] = await (await by.conn.execute(SQL["first_record"], claim.row)).fetchall()
    return max(claim.asked_since, first or claim.at)


async def _about_persister(by: Requester) -> str | None:
    workers = await reports.recent(by.conn, "persist")
    if not any(each.owned for each in workers):
        trouble = "not running"
    elif (lag := sum(each.lag for each in workers)) > reports.BEHIND_RECORDS:
        trouble = f"{lag:,} records behind"
    elif any(each.error for each in workers):
        trouble = "stuck"
    else:
        return None
    return f"the persister was {trouble}, so a later run searches what it had yet to store"
