"""CEL's values as plain Python ones, and the operations that differ between the two languages."""

import enum
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from speculapro.cel.errors import EvaluationError, MissingKey
from speculapro.cel.types import Type

INT_MIN, INT_MAX, UINT_MAX = -(2**63), 2**63 - 1, 2**64 - 1


class Uint(int):
    __slots__ = ()


class BoolKey(enum.Enum):
    """Stands for a bool among a map's keys, where Python would take True for 1."""

    FALSE = False
    TRUE = True


_KINDS: dict[type, str] = {
    bool: "bool",
    int: "int",
    Uint: "uint",
    float: "double",
    str: "string",
    bytes: "bytes",
    datetime: "timestamp",
    timedelta: "duration",
    type(None): "null_type",
    list: "list",
    dict: "map",
    Type: "type",
}
_NUMBERS = (int, Uint, float)


def kind_of(value: object) -> str:
    try:
        return _KINDS[type(value)]
    except KeyError:
        raise EvaluationError(f"conditions cannot read a {type(value).__name__}") from None


def as_bool(value: object) -> bool:
    if value is True or value is False:
        return value
    raise EvaluationError(f"expected a bool, found {kind_of(value)}")


def equal(left: Any, right: Any) -> bool:
    left_type, right_type = type(left), type(right)
    if left_type is not right_type:
        if left_type not in _NUMBERS or right_type not in _NUMBERS:
            return False
        if float in (left_type, right_type):
            return float(left) == float(right)
    elif left_type is list:
        return len(left) == len(right) and all(map(equal, left, right))
    elif left_type is dict:
        return left.keys() == right.keys() and all(equal(item, right[key]) for key, item in left.items())
    return bool(left == right)


def is_in(item: object, container: object) -> bool:
    if type(container) is list:
        return any(equal(item, other) for other in container)
    if type(container) is dict:
        return _to_key(item) in container
    if type(container) is frozenset:
        return type(item) is str and item in container
    raise EvaluationError(f"in needs a list or a map on its right, found {kind_of(container)}")


def build_map(keys_and_values: list[Any]) -> dict[Any, Any]:
    built = {}
    for key, value in zip(keys_and_values[::2], keys_and_values[1::2], strict=True):
        if type(key) not in (str, int, Uint, bool):
            raise EvaluationError(f"the key of a map cannot be of type {kind_of(key)}")
        if _to_key(key) in built:
            raise EvaluationError(f"the map has the key {quote(key)} twice")
        built[_to_key(key)] = value
    return built


def keys_of(mapping: Iterable[Any]) -> list[Any]:
    return [key.value if type(key) is BoolKey else key for key in mapping]


def index(container: Any, key: Any, label: str) -> Any:
    if type(container) is dict:
        try:
            return container[_to_key(key)]
        except KeyError:
            raise MissingKey(f"{label} has no key {quote(key)}; guard it with has() or in") from None
    if type(container) is not list:
        raise EvaluationError(f"{label} is of type {kind_of(container)}, not a map or a list")
    if type(key) not in _NUMBERS or not 0 <= key < len(container) or key != int(key):
        raise EvaluationError(f"{label} has no item {quote(key)}; its size is {len(container)}")
    return container[int(key)]


def has_key(container: Any, key: str, label: str) -> bool:
    if type(container) is not dict:
        raise EvaluationError(f"{label} is of type {kind_of(container)}, which has no fields")
    return key in container


def _to_key(value: object) -> object:
    if type(value) is bool:
        return BoolKey(value)
    return None if type(value) in (list, dict) else value  # None is never a key


def quote(value: object) -> str:
    """A value for an error message: short, and on one line."""
    if isinstance(value, list | dict):
        return f"a {kind_of(value)}"
    text = repr(value)
    return text if len(text) <= 50 else text[:47] + "..."
