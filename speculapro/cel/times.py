"""Timestamps (datetimes in UTC) and durations (timedeltas), both to the microsecond."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

from speculapro.cel.errors import EvaluationError
from speculapro.cel.numbers import divide
from speculapro.cel.values import quote

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_LONGEST = timedelta(days=3_652_500)  # CEL's 10,000 years
_UNIT_NS = {"h": 3600 * 10**9, "ms": 10**6, "m": 60 * 10**9, "s": 10**9, "us": 1000, "ns": 1}
_DURATION_PART = re.compile(rf"([0-9]{{1,20}}(?:\.[0-9]{{0,20}})?|\.[0-9]{{1,20}})({'|'.join(_UNIT_NS)})")
_DURATION = re.compile(rf"[+-]?(?:0|(?:{_DURATION_PART.pattern}){{1,6}})")
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]\d\d:\d\d)", re.ASCII)
_OFFSET = re.compile(r"([+-]?)([01][0-9]|2[0-3]):([0-5][0-9])")
_zone_names = cache(available_timezones)

TIMESTAMP_PARTS: dict[str, Callable[[datetime], int]] = {
    "getFullYear": lambda time: time.year,
    "getMonth": lambda time: time.month - 1,
    "getDate": lambda time: time.day,
    "getDayOfMonth": lambda time: time.day - 1,
    "getDayOfWeek": lambda time: time.isoweekday() % 7,
    "getDayOfYear": lambda time: time.timetuple().tm_yday - 1,
    "getHours": lambda time: time.hour,
    "getMinutes": lambda time: time.minute,
    "getSeconds": lambda time: time.second,
    "getMilliseconds": lambda time: time.microsecond // 1000,
}
DURATION_PARTS: dict[str, Callable[[timedelta], int]] = {
    "getHours": lambda span: divide(span // _MICROSECOND, 3_600_000_000),
    "getMinutes": lambda span: divide(span // _MICROSECOND, 60_000_000),
    "getSeconds": lambda span: divide(span // _MICROSECOND, 1_000_000),
}


def parse_timestamp(text: str) -> datetime:
    try:
        if _TIMESTAMP.fullmatch(text):
            return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        pass
    raise EvaluationError(f'{quote(text)} is not a timestamp; write it like "2026-03-03T14:35:00Z"')


def parse_duration(text: str) -> timedelta:
    if not _DURATION.fullmatch(text):
        raise EvaluationError(f'{quote(text)} is not a duration; use h, m and s, like "168h" or "1h30m"')
    parts_ns = (int(Decimal(number) * _UNIT_NS[unit]) for number, unit in _DURATION_PART.findall(text))
    total_us = sum(parts_ns) // 1000
    if total_us > _LONGEST // _MICROSECOND:
        raise EvaluationError("duration overflow")
    return timedelta(microseconds=-total_us if text[0] == "-" else total_us)


def as_duration(span: timedelta) -> timedelta:
    if abs(span) > _LONGEST:
        raise EvaluationError("duration overflow")
    return span


def shift(time: datetime, span: timedelta) -> datetime:
    try:
        return time + span
    except OverflowError:
        raise EvaluationError("timestamp overflow") from None


def from_epoch(seconds: int) -> datetime:
    if abs(seconds) > _LONGEST.total_seconds():
        raise EvaluationError("timestamp overflow")
    return shift(_EPOCH, timedelta(seconds=seconds))


def to_epoch(time: datetime) -> int:
    return (time - _EPOCH) // timedelta(seconds=1)


def format_timestamp(time: datetime) -> str:
    text = time.replace(tzinfo=None).isoformat()
    return (text.rstrip("0") if time.microsecond else text) + "Z"


def format_duration(span: timedelta) -> str:
    return f"{Decimal(span // _MICROSECOND).scaleb(-6).normalize():f}s"


def in_zone(time: datetime, zone: str) -> datetime:
    try:
        return time.astimezone(find_zone(zone))
    except OverflowError:
        raise EvaluationError("timestamp overflow") from None


@lru_cache(maxsize=1024)
def find_zone(name: str) -> tzinfo:
    if offset := _OFFSET.fullmatch(name):
        span = timedelta(hours=int(offset[2]), minutes=int(offset[3]))
        return timezone(-span if offset[1] == "-" else span)
    if name in _zone_names():  # looking for a zone that is not there takes a search of the disk
        return ZoneInfo(name)
    raise EvaluationError(f'{quote(name)} is not a time zone; write it like "Africa/Accra" or "+05:30"')
