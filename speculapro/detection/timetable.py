"""Which of a rule's due times one run stands for, and what it must read. No I/O."""

from collections.abc import Iterator
from datetime import datetime, timedelta

import msgspec

from speculapro.rules.schedule import Schedule

MAX_QUERIES = 200  # of one rule in one run


class Stretch(msgspec.Struct, frozen=True):
    since: datetime
    moments: list[datetime]  # a query runs as of each; a pattern is sought once, up to the last

    @property
    def until(self) -> datetime:
        return self.moments[-1]


def next_stretch(schedule: Schedule, timezone: str, covered: datetime | None, now: datetime) -> Stretch:
    """The due times after `covered`, or the first lookback of them. If there are none, `now` stands in."""
    if covered is None:
        return Stretch(now - schedule.lookback, [now])
    moments: list[datetime] = []
    for due in schedule.due_after(covered, timezone):
        is_full = moments and (
            due - moments[0] > schedule.lookback or (schedule.sql and len(moments) == MAX_QUERIES)
        )
        if due > now or is_full:
            break
        moments.append(due)
    moments = moments or [now]
    # A pattern that lies across two runs must be whole in the second.
    since = min(moments[0] - schedule.lookback, covered - reach(schedule) if schedule.pattern else now)
    return Stretch(since, moments)


def stretches(schedule: Schedule, timezone: str, first: datetime, last: datetime) -> Iterator[Stretch]:
    """The runs that see the records from `first` to `last` arrive."""
    covered = first - timedelta.resolution
    end = next(schedule.due_after(last - timedelta.resolution, timezone))
    while covered < end:
        yield (stretch := next_stretch(schedule, timezone, covered, end))
        covered = stretch.until


def reach(schedule: Schedule) -> timedelta:
    """How much is read before a stretch, so that the end of an older finding is not taken for a new one."""
    return schedule.pattern.within if schedule.pattern else timedelta(0)
