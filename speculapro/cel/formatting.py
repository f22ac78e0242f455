"""`template.format(values)`, as CEL's string extensions define it."""

import math
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from speculapro.cel.errors import EvaluationError
from speculapro.cel.limits import FORMAT_STEPS, MAX_PRECISION
from speculapro.cel.meter import Meter
from speculapro.cel.times import format_timestamp
from speculapro.cel.values import keys_of, kind_of, quote

_CLAUSE = re.compile(r"%(?:%|(?:\.([0-9]{1,9}))?(.?))", re.DOTALL)
_DEFAULT_PRECISION = 6
_WHOLE = ("int", "uint")
_TAKES = {  # %s takes anything
    **dict.fromkeys("dfe", (*_WHOLE, "double")),
    **dict.fromkeys("xX", (*_WHOLE, "string", "bytes")),
    "o": _WHOLE,
    "b": (*_WHOLE, "bool"),
}
_TYPE_NAMES = {"timestamp": "google.protobuf.Timestamp", "duration": "google.protobuf.Duration"}
_NOT_UTF8 = re.compile("[\udc80-\udcff]+")


def letters(template: str) -> list[str]:
    """Of the clauses that take a value. Raises EvaluationError."""
    return [_read(clause)[0] for clause in _CLAUSE.finditer(template) if clause[0] != "%%"]


def require_kind(letter: str, kind: str) -> None:
    if letter in _TAKES and kind not in _TAKES[letter]:
        raise EvaluationError(f"%{letter} takes {' or '.join(_TAKES[letter])}, not {kind}; write %s")


def format_values(meter: Meter, template: str, values: list[Any]) -> str:
    remaining = iter(values)
    return _CLAUSE.sub(lambda clause: _fill(meter, clause, remaining), template)


def _read(clause: re.Match[str]) -> tuple[str, int]:
    letter, precision = clause[2], int(clause[1] or _DEFAULT_PRECISION)
    if letter != "s" and letter not in _TAKES:
        raise EvaluationError(
            f"format has no clause {quote(clause[0])}; write %s, %d, %.2f, %e, %x, %X, %o, %b or %%"
        )
    if precision > MAX_PRECISION:
        raise EvaluationError(f"format gives at most {MAX_PRECISION} decimal places; ask for fewer")
    return letter, precision


def _fill(meter: Meter, clause: re.Match[str], remaining: Iterator[Any]) -> str:
    meter.charge(FORMAT_STEPS)
    if clause[0] == "%%":
        return "%"
    letter, precision = _read(clause)
    for value in remaining:
        require_kind(letter, kind_of(value))
        return meter.weigh(_converted(meter, letter, precision, value))
    raise EvaluationError("format has more clauses than values; give one value for each")


def _converted(meter: Meter, letter: str, precision: int, value: Any) -> str:
    if letter in "sd" or (type(value) is float and not math.isfinite(value)):
        return _plain(meter, value)
    if letter in "fe":
        return f"{float(value):.{precision}{letter}}"
    if isinstance(value, int):
        return f"{value:{letter}}"
    digits: str = (value.encode() if isinstance(value, str) else value).hex()
    return digits.upper() if letter == "X" else digits


def _plain(meter: Meter, value: Any) -> str:
    match kind_of(value):
        case "list":
            meter.charge(len(value) * FORMAT_STEPS)
            return "[" + ", ".join(_plain(meter, item) for item in value) + "]"
        case "map":
            meter.charge(len(value) * FORMAT_STEPS)
            pairs = zip(keys_of(value), value.values(), strict=True)
            entries = sorted((_plain(meter, key), _plain(meter, item)) for key, item in pairs)
            return "{" + ", ".join(f"{key}: {item}" for key, item in entries) + "}"
        case "double":
            return f"{Decimal(repr(value)).normalize():f}"  # spells NaN and Infinity as CEL does
        case "duration":
            return _plain(meter, value.total_seconds()) + "s"
        case "timestamp":
            return format_timestamp(value)
        case "bytes":
            return _NOT_UTF8.sub("\ufffd", value.decode(errors="surrogateescape"))
        case "bool":
            return "true" if value else "false"
        case "null_type":
            return "null"
        case "type":
            return _TYPE_NAMES.get(value.kind, str(value.kind))
    return str(value)
