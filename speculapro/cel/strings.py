"""CEL's string extensions. Positions count code points, as Python's do, but are never negative.

A function that can give more than it was given takes a Meter, and pays before it builds the result.
"""

from typing import Any

from speculapro.cel.errors import EvaluationError
from speculapro.cel.limits import CHARS_PER_STEP
from speculapro.cel.meter import Meter
from speculapro.cel.values import kind_of

_ESCAPES = str.maketrans(
    {char: f"\\{letter}" for char, letter in zip('\a\b\f\n\r\t\v\\"', 'abfnrtv\\"', strict=True)}
)


def _within(text: str, position: int) -> int:
    if 0 <= position <= len(text):
        return position
    raise EvaluationError(f"a string of size {len(text)} has no position {position}; guard it with size()")


def char_at(text: str, position: int) -> str:
    return text[_within(text, position) : position + 1]


def substring(text: str, start: int, end: int | None = None) -> str:
    if end is not None and start > end:
        raise EvaluationError(f"substring starts at {start}, after its end at {end}; give two positions")
    return text[_within(text, start) : None if end is None else _within(text, end)]


def index_of(text: str, part: str, start: int = 0) -> int:
    return text.find(part, _within(text, start))


def last_index_of(text: str, part: str, last_start: int | None = None) -> int:
    if last_start is not None:
        text = text[: _within(text, last_start) + len(part)]
    from_end = text[::-1].find(part[::-1])  # rfind can take quadratic time
    return -1 if from_end < 0 else len(text) - from_end - len(part)


def replace(meter: Meter, text: str, old: str, new: str, most: int = -1) -> str:
    found = text.count(old)
    count = found if most < 0 else min(found, most)
    meter.charge((count * len(new)) // CHARS_PER_STEP)
    return text.replace(old, new, count)


def split(meter: Meter, text: str, separator: str, most: int = -1) -> list[str]:
    found = text.count(separator) + 1 if separator else len(text)
    count = found if most < 0 else min(found, most)
    meter.charge(count)
    if not count:
        return []
    return text.split(separator, count - 1) if separator else [*text[: count - 1], text[count - 1 :]]


def join(meter: Meter, parts: list[Any], separator: str = "") -> str:
    for part in parts:
        if type(part) is not str:
            raise EvaluationError(f"join needs strings, found {kind_of(part)}; convert each with string()")
    meter.charge(len(parts) * len(separator) // CHARS_PER_STEP)
    return separator.join(parts)


def quote(meter: Meter, text: str) -> str:
    meter.weigh(text)  # it may double
    return f'"{text.translate(_ESCAPES)}"'
