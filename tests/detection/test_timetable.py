import random
from datetime import UTC, datetime, timedelta
from itertools import pairwise, takewhile

import pytest

from speculapro.detection.timetable import MAX_QUERIES, next_stretch
from speculapro.rules.schedule import Pattern, Schedule

HOUR = timedelta(hours=1)
EVERY = (HOUR / 12, HOUR, 7 * HOUR, "30 1 * * *", "30 2 * * *", "*/20 * * * *", "0 */3 * * *", "0 6 * * 1")
CLOCK_CHANGES = [
    ("America/New_York", datetime(2026, 3, 8, 7, tzinfo=UTC)),
    ("America/New_York", datetime(2026, 11, 1, 6, tzinfo=UTC)),
    ("Europe/Berlin", datetime(2026, 10, 25, 1, tzinfo=UTC)),
    ("Australia/Sydney", datetime(2026, 4, 4, 16, tzinfo=UTC)),
]


@pytest.mark.parametrize(("zone", "change"), CLOCK_CHANGES)
def test_whenever_workers_run_each_due_time_is_run_once_and_no_pattern_is_cut_in_two(zone, change):
    chance = random.Random(f"{zone} {change}")
    for _ in range(60):
        lookback = chance.choice((1, 5, 48)) * HOUR
        pattern = chance.choice((None, Pattern(shape="cycle", within=lookback * chance.choice((0.3, 1)))))
        schedule = Schedule(
            every=chance.choice(EVERY), lookback=lookback, pattern=pattern, sql="" if pattern else "q"
        )
        first, last = change - chance.uniform(1, 60) * HOUR, change + chance.uniform(3, 60) * HOUR
        # A run that is asked for falls between due times, perhaps in an hour that comes twice.
        wakings = sorted(change + chance.uniform(-1, 2) * HOUR for _ in range(chance.randrange(5)))
        covered, moments = first, []
        for now in (*wakings, last):
            while True:
                stretch = next_stretch(schedule, zone, covered, now)
                assert covered < stretch.moments[0] and stretch.until <= now
                assert stretch.since <= stretch.moments[0] - lookback
                assert stretch.until - stretch.moments[0] <= lookback
                assert (
                    stretch.since <= covered - pattern.within
                    if pattern
                    else len(stretch.moments) <= MAX_QUERIES
                )
                covered, moments = stretch.until, moments + stretch.moments
                if next(schedule.due_after(covered, zone)) > now:
                    break
        due = list(takewhile(last.__ge__, schedule.due_after(first, zone)))
        assert [at for at in moments if at not in (*wakings, last)] == due
        if schedule.every in ("30 1 * * *", "30 2 * * *"):
            assert all(23 * HOUR <= b - a <= 25 * HOUR for a, b in pairwise(due))
