"""Dates and times as people write them, or as a mapping's `date_format` describes them."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import MAXYEAR, MINYEAR, UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from speculapro.files.cells.convention import Ambiguous, Convention
from speculapro.files.cells.months import in_english
from speculapro.files.cells.text import as_text
from speculapro.records.wire import Unreadable, quoted

ORDERS = {
    "day_first": ("%d %m %Y", "%d %m %y"),
    "month_first": ("%m %d %Y", "%m %d %y"),
    "year_first": ("%y %m %d",),
}
MAX_LENGTH = 80

_IN_ANY_ORDER = (
    "%Y %m %d",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d %Y",
    "%B %d %Y",
    "%Y %b %d",
    "%d %b %y",
    "%b %d %y",
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.*)?|(?:19|20)\d{6}(?:T\d{6}.*)?")
_DIGITS_ONLY = re.compile(r"(?P<seconds>1\d{9}(?:\.\d+)?)|(?P<ms>1\d{12})|(?P<compact>(?:19|20)\d{12})")
_CLOCK = re.compile(
    r"""(?:[\s,]+(?:at|à|às|um|a\ las)\s+|[\s,T_:]+) (?P<hour>\d\d?)[:h](?P<rest>\d\d(?::\d\d(?:[.,]\d+)?)?)
        \s*(?:(?P<half>[AP])\.?M\.?)?
        \s*(?P<utc>Z|UTC|GMT)? \s*(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?$""",
    re.VERBOSE | re.IGNORECASE,
)
_FILLER = re.compile(
    r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\bof\b|(?<=sep)t\b", re.IGNORECASE
)
_COUNTED = re.compile(r"(days|hours|minutes|seconds|milliseconds|microseconds) since (.+)")


def check_format(date_format: str) -> None:
    """Raises `ValueError` unless `TimeColumn` can use it."""
    if counted := _COUNTED.fullmatch(date_format):
        datetime.fromisoformat(counted[2])
    elif date_format not in ORDERS:
        sample = datetime(2001, 2, 3, tzinfo=UTC)
        try:
            whole = _strptime(sample.strftime(date_format), date_format).date() == sample.date()
        except re.error:
            whole = False
        if not whole:
            raise ValueError(date_format)


class TimeColumn:
    """A time without an offset is in `timezone`; in the hour that repeats in autumn, the earlier one."""

    def __init__(self, timezone: str, date_format: str = "") -> None:
        self._zone: tzinfo = UTC if timezone == "UTC" else ZoneInfo(timezone)
        self._format = date_format
        self._counted = _COUNTED.fullmatch(date_format)
        self._convention = Convention([date_format] if date_format in ORDERS else ORDERS)
        self._last: tuple[Any, datetime] | None = None

    def survey(self, values: Iterable[Any]) -> None:
        """Learn the order of day and month from values that are yet to be read."""
        if not self._format:
            for text in {value for value in values if type(value) is str and len(value) <= MAX_LENGTH}:
                if not _ISO.fullmatch(text):
                    self._convention.observe(_dates(_CLOCK.sub("", as_text(text))))

    def read(self, value: Any, field: str) -> datetime:
        """The instant, in UTC."""
        if self._last is None or value != self._last[0]:
            self._last = value, self._as_written(value, field).astimezone(UTC)
        return self._last[1]

    def day(self, value: Any, field: str) -> date:
        """The date as it is written, whatever offset follows it."""
        return self._as_written(value, field).date()

    def _as_written(self, value: Any, field: str) -> datetime:
        try:
            moment = value if isinstance(value, datetime) else self._parsed(as_text(value, field), field)
        except (ValueError, OverflowError):
            raise Unreadable(f"{quoted(value)} {self._complaint(value)}", field) from None
        if moment.year in (MINYEAR, MAXYEAR):  # stand-ins for "no date", which overflow in another zone
            raise Unreadable(f"{quoted(value)} is not a real date", field)
        return moment if moment.tzinfo else moment.replace(tzinfo=self._zone)

    def _complaint(self, value: Any) -> str:
        if self._format:
            return f"does not fit the mapping's `date_format`, {self._format!r}"
        if re.fullmatch(r"[34]\d{4}([.,]\d+)?", str(value)):
            return (
                "is a number; if a spreadsheet's date, set `date_format: days since 1899-12-30` in a mapping"
            )
        return "is not a date and time that can be read; correct it, or set `date_format` in a mapping"

    def _parsed(self, text: str, field: str) -> datetime:
        if len(text) > MAX_LENGTH:
            raise ValueError(text)
        if self._format and self._format not in ORDERS:
            return self._as_described(text)
        if _ISO.fullmatch(text):
            with suppress(ValueError):
                return datetime.fromisoformat(text)
        if digits := _DIGITS_ONLY.fullmatch(text):
            if digits["compact"]:
                return _strptime(text, "%Y%m%d%H%M%S")
            return datetime.fromtimestamp(float(text) / (1000 if digits["ms"] else 1), UTC)
        clock = _CLOCK.search(text)
        day = self._day(text[: clock.start()] if clock else text, field)
        return datetime.combine(day, _time(clock) if clock else time())

    def _as_described(self, text: str) -> datetime:
        try:
            if not self._counted:
                return _strptime(text, self._format)
            elapsed = timedelta(**{self._counted[1]: float(text.replace(",", "."))})
            milliseconds = round(elapsed / timedelta(milliseconds=1))  # a fraction of a day is never exact
            return datetime.fromisoformat(self._counted[2]) + timedelta(milliseconds=milliseconds)
        except ValueError:
            if text[4:5] != "-" or not _ISO.fullmatch(text) or self._format.startswith("%Y-%d"):
                raise
            return datetime.fromisoformat(text)

    def _day(self, text: str, field: str) -> date:
        readings = _dates(text)
        if not readings:
            raise ValueError(text)
        choices = self._convention.choices(readings, "day_first" if "." in text else "")
        if len(set(choices.values())) > 1:
            either = " or ".join(f"{day.day} {day:%B %Y}" for day in choices.values())
            remedy = " or ".join(f"`date_format: {order}`" for order in choices)
            raise Ambiguous(f"{field}: {quoted(text)} could be {either}", remedy)
        if not choices:
            if self._format:
                raise ValueError(text)
            raise Unreadable(
                f"{quoted(text)} has its day and month in another order than earlier rows", field
            )
        return choices.popitem()[1]


def _strptime(text: str, pattern: str) -> datetime:
    moment = datetime.strptime(text, pattern)  # noqa: DTZ007 - the column supplies the zone
    # strptime would read 50101, which has lost a leading zero, as October 1950.
    if text.isdigit() and len(text) != len(moment.strftime(pattern)):
        raise ValueError(text)
    return moment


@lru_cache(4096)
def _dates(text: str) -> dict[str, date]:
    """The date in each order that can explain the text."""
    parts = re.findall(r"\d+|[^\W\d_]+", _FILLER.sub("", unicodedata.normalize("NFC", text)))
    words = " ".join(parts)
    if day := _first_fit(words, _IN_ANY_ORDER) or _first_fit(" ".join(in_english(parts)), _IN_ANY_ORDER):
        return dict.fromkeys(ORDERS, day)
    readings = {order: day for order, patterns in ORDERS.items() if (day := _first_fit(words, patterns))}
    if any(len(part) != 2 for part in parts):  # whoever puts a short year first pads the rest
        readings.pop("year_first", None)
    return readings


def _first_fit(words: str, patterns: Iterable[str]) -> date | None:
    for pattern in patterns:
        with suppress(ValueError):
            return _strptime(words, pattern).date()
    return None


def _time(clock: re.Match[str]) -> time:
    hour = int(clock["hour"])
    if clock["half"]:
        if hour > 12:
            raise ValueError(hour)
        hour = hour % 12 + (12 if clock["half"] in "Pp" else 0)
    offset = "Z" if clock["utc"] else ""
    if clock["sign"]:
        offset = f"{clock['sign']}{clock['hours']:0>2}:{clock['minutes'] or '00'}"
    return time.fromisoformat(f"{hour:02}:{clock['rest']}{offset}")
