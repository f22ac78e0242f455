"""What the values of `by` and `of` mean: the key that names an entity, or a number to measure."""

import re
from collections.abc import Callable, Iterable
from datetime import datetime
from decimal import Decimal
from math import isfinite

import msgspec

from speculapro.records.model import Record
from speculapro.records.money import EXACT
from speculapro.records.party import Parties

FAILED = object()  # the value of an expression that raised an error, other than for a missing key
PLACES = 6  # to which a number is measured
MAX_NUMBER = 10**14
_MAX_DIGITS = 2**46 - 2  # an adjustment names its row's amount in 46 bits
_NUMBER = re.compile(r"[-+]?([0-9]{1,40}(\.[0-9]{0,40})?|\.[0-9]{1,40})([eE][-+]?[0-9]{1,3})?")


class Expression(msgspec.Struct, frozen=True):
    text: str  # canonical, with parameters resolved: equal texts share their tallies
    value: Callable[[Record, Parties], object]  # never raises: None if absent, or FAILED
    party_kinds: frozenset[str] = frozenset()  # whose details it reads
    reads: tuple[str, ...] = ()  # the paths of its fields and parameters


def key_of(value: object) -> str | None:
    """Empty if it is absent or blank, and None if it failed. Redis keys are made from it.

    A number is its plainest text, since one sender writes 5, another 5.0 and a file "5".
    """
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(int(value))
    if isinstance(value, float):
        return f"{Decimal(repr(value + 0.0)).normalize(EXACT):f}" if isfinite(value) else None
    if isinstance(value, list):
        return joined_key(value)
    if isinstance(value, dict):
        entries = sorted([str(name), key_of(item) or ""] for name, item in value.items())
        return msgspec.json.encode(entries).decode() if entries else ""
    if value is None or value is FAILED:
        return "" if value is None else None
    return value.isoformat() if isinstance(value, datetime) else str(value)


def joined_key(parts: Iterable[object]) -> str | None:
    keys = list(map(key_of, parts))
    if not keys or "" in keys:
        return ""
    return None if None in keys else msgspec.json.encode(keys).decode()


def number_of(value: object) -> tuple[int, int] | None:
    """Its digits in millionths, and the zeros that follow them. None if it is no number that fits."""
    if isinstance(value, str) and _NUMBER.fullmatch(text := value.strip()):
        number = Decimal(text)
    elif isinstance(value, float) and isfinite(value):
        number = Decimal(repr(value))
    elif isinstance(value, int) and not isinstance(value, bool):
        number = Decimal(value)
    else:
        return None
    if number.copy_abs() > MAX_NUMBER:
        return None
    zeros = 0
    while abs(digits := round(number.scaleb(PLACES - zeros, EXACT))) > _MAX_DIGITS:
        zeros += 1
    return digits, zeros


def is_absent(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def share(whole: int, part_minor: int, amount_minor: int) -> int:
    """What is left of a measured number when `part_minor` is left of its payment."""
    return (
        whole if part_minor == amount_minor else (2 * whole * part_minor + amount_minor) // (2 * amount_minor)
    )
