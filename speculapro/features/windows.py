"""Which stretch of time a feature covers, and how long its buckets are kept."""

from datetime import date, datetime, time, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

import msgspec

from speculapro.features.definitions import CALENDAR_WINDOWS, Feature

DAY_S = 86400


class Resolution(msgspec.Struct, frozen=True):
    number: int
    width_s: int
    longest_window_s: int
    kept_s: int  # after the bucket's end, by the entity's clock
    page_s: int  # how much time one stored page of buckets spans

    def first_kept_s(self, clock_s: int) -> int:
        return (clock_s - self.kept_s - 1) // self.width_s * self.width_s


RESOLUTIONS = (
    Resolution(0, 60, 15 * 60, 20 * 60, 4 * 60),
    Resolution(1, 300, 2 * 3600, 130 * 60, 20 * 60),
    Resolution(2, 3600, 48 * 3600, 50 * 3600, 4 * 3600),
    Resolution(3, DAY_S, 180 * DAY_S, 182 * DAY_S, 8 * DAY_S),
)
DAYS = RESOLUTIONS[-1]


class LocalTime(msgspec.Struct, frozen=True, gc=False):
    hour: int
    weekday: int  # Sunday is 0
    starts_s: tuple[int, int, int]  # of each of CALENDAR_WINDOWS
    day_end_s: int


def resolution_of(feature: Feature) -> Resolution:
    window = feature.window
    if isinstance(window, str):
        return DAYS
    return next(resolution for resolution in RESOLUTIONS if window <= resolution.longest_window_s)


def bounds(feature: Feature, timezone: str, epoch_s: int) -> tuple[int, int]:
    """The half-open stretch that a record at `epoch_s` reads."""
    if isinstance(feature.window, str):
        local = local_time(timezone, epoch_s)
        return local.starts_s[CALENDAR_WINDOWS.index(feature.window)], local.day_end_s
    width_s = resolution_of(feature).width_s
    oldest = (epoch_s - feature.window) // width_s + (feature.rounding == "down")
    return oldest * width_s, (epoch_s // width_s + 1) * width_s


def first_kept_s(feature: Feature, clock_ms: int) -> int:
    """The start of the feature's oldest bucket that is not yet gone."""
    return resolution_of(feature).first_kept_s(-(-clock_ms // 1000))


def local_time(timezone: str, epoch_s: float) -> LocalTime:
    return local_minute(timezone, epoch_s // 60)


@lru_cache(maxsize=16384)
def local_minute(timezone: str, epoch_minute: int) -> LocalTime:
    moment = datetime.fromtimestamp(epoch_minute * 60, ZoneInfo(timezone))
    starts_s, day_end_s = _calendar(timezone, moment.date())
    # A few zones have put their clocks back across midnight; a day that has begun stays begun.
    if epoch_minute * 60 >= day_end_s:
        starts_s, day_end_s = _calendar(timezone, moment.date() + timedelta(days=1))
    return LocalTime(moment.hour, moment.isoweekday() % 7, starts_s, day_end_s)


@lru_cache(maxsize=4096)
def _calendar(timezone: str, day: date) -> tuple[tuple[int, int, int], int]:
    def midnight(of: date) -> int:
        return int(datetime.combine(of, time(), ZoneInfo(timezone)).timestamp())

    monday = day - timedelta(days=day.weekday())
    return (midnight(day), midnight(monday), midnight(day.replace(day=1))), midnight(day + timedelta(days=1))
