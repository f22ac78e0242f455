"""Birth dates as lists write them: a day, a month, a year, a range, or about one of those."""

import re
from contextlib import suppress
from datetime import date, timedelta
from functools import lru_cache
from typing import NamedTuple

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?=\d{4}(?!\d)|(?!\d))")
MOST_SUPPORT = 0.8
_ABOUT = timedelta(days=2 * 366)

Period = tuple[date, date]


class Verdict(NamedTuple):
    words: str = ""
    support: float = 0.0
    cost: float = 0.0


@lru_cache(maxsize=4096)
def periods(text: str) -> tuple[Period, ...]:
    """Each thing that it may mean: 03/04/1980 is two days. With no year in it, it means nothing."""
    text = text.lower()
    years = [int(each) for each in _YEAR.findall(text)]
    if not years or max(years) <= 1901:  # 1900-01-01 stands for unknown
        return ()
    if re.search("circa|approx|about", text):
        return ((date(min(years), 1, 1) - _ABOUT, date(max(years), 12, 31) + _ABOUT),)
    days = []
    for month, day in _months_and_days(text) if len(years) == 1 else ():
        with suppress(ValueError):
            days.append(date(years[0], month, day))
    return tuple((day, day) for day in days) or ((date(min(years), 1, 1), date(max(years), 12, 31)),)


def _months_and_days(text: str) -> list[tuple[int, int]]:
    if found := re.match(r"\s*\d{4}(?:[-/.](\d\d?)[-/.](\d\d?)|(\d\d)(\d\d))(?!\d)", text):
        return [(int(found[1] or found[3]), int(found[2] or found[4]))]
    numbers = [int(each) for each in re.findall(r"(?<!\d)\d\d?(?!\d)", text)]
    named = [number for number, month in enumerate(_MONTHS, 1) if month in text]
    if len(named) == len(numbers) == 1:
        return [(named[0], numbers[0])]
    return [(numbers[0], numbers[1]), (numbers[1], numbers[0])] if len(numbers) == 2 and not named else []


def compare(asked: str, listed: tuple[str, ...]) -> Verdict:
    """By the nearest of the listed dates. It says nothing unless both sides have one."""
    pairs = [(one, other) for one in periods(asked) for text in listed for other in periods(text)]
    if not pairs:
        return Verdict()
    if any(one == other and one[0] == one[1] for one, other in pairs):
        return Verdict("the birth date is the same", support=MOST_SUPPORT)
    gap_days = min(max(one[0] - other[1], other[0] - one[1]).days for one, other in pairs)
    if gap_days <= 0:
        return Verdict("the year of birth agrees", support=0.2)
    if gap_days <= 366:
        return Verdict("the birth dates differ, by a year or less", cost=0.03)
    years = round(gap_days / 365.25)
    words = f"the birth dates differ by {years} year{'s' * (years > 1)}"
    return Verdict(words, cost=0.1 if years <= 7 else 0.33)
