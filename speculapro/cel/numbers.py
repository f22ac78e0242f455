"""64-bit arithmetic and conversions between scalars."""

import math
import re

from speculapro.cel.errors import EvaluationError
from speculapro.cel.values import INT_MAX, INT_MIN, UINT_MAX, Uint, quote

_WHOLE = re.compile(r"[+-]?[0-9]{1,40}")
_DOUBLE = re.compile(
    r"[+-]?(?:(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:e[+-]?[0-9]++)?|inf|infinity|nan)", re.I | re.A
)
_BOOLS = {
    **dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True),
    **dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False),
}


def as_int(number: int) -> int:
    if INT_MIN <= number <= INT_MAX:
        return number
    raise EvaluationError("int overflow")


def as_uint(number: int) -> Uint:
    if 0 <= number <= UINT_MAX:
        return Uint(number)
    raise EvaluationError("uint overflow")


def divide(left: int, right: int) -> int:
    """Rounds toward zero."""
    if right == 0:
        raise EvaluationError("division by zero")
    quotient = abs(left) // abs(right)
    return quotient if (left < 0) == (right < 0) else -quotient


def remainder(left: int, right: int) -> int:
    """Has the sign of `left`."""
    if right == 0:
        raise EvaluationError("modulus by zero")
    magnitude = abs(left) % abs(right)
    return -magnitude if left < 0 else magnitude


def divide_doubles(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def double_to_int(number: float) -> int:
    if -(2.0**63) < number < 2.0**63:
        return int(number)
    raise EvaluationError(f"{number} does not fit an int")


def double_to_uint(number: float) -> Uint:
    if 0 <= number < 2.0**64:
        return Uint(number)
    raise EvaluationError(f"{number} does not fit a uint")


def double_to_string(number: float) -> str:
    return repr(number).removesuffix(".0")


def parse_whole(text: str) -> int:
    if not _WHOLE.fullmatch(text):
        raise EvaluationError(f"{quote(text)} is not a whole number")
    return int(text)


def parse_double(text: str) -> float:
    if not _DOUBLE.fullmatch(text):
        raise EvaluationError(f"{quote(text)} is not a number")
    return float(text)


def parse_bool(text: str) -> bool:
    if text not in _BOOLS:
        raise EvaluationError(f"{quote(text)} is not true or false")
    return _BOOLS[text]
