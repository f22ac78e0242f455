"""Free-form attributes, held to what PostgreSQL and rules can take."""

from math import isfinite
from typing import Any

from speculapro.records.wire import Unreadable

MAX_DEPTH = 16
_INT64 = range(-(2**63), 2**63)


def checked_attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    """A copy without the null and blank ones."""
    kept = {}
    for name, value in attributes.items():
        if type(value) is str:
            if "\0" in value or "\0" in name:
                raise _nul()
            if value and not value.isspace():
                kept[name] = value
        elif value is not None:
            kept[_checked(name, 1)] = _checked(value, 1)
    return kept


def _checked(value: Any, depth: int) -> Any:
    if isinstance(value, str):
        if "\0" in value:
            raise _nul()
    elif isinstance(value, int):
        # A longer number is a reference, such as a SIM's serial; as a double it would lose digits.
        return value if value in _INT64 else str(value)
    elif isinstance(value, float):
        if not isfinite(value):
            raise Unreadable("holds a number that is not finite", "attributes")
    elif isinstance(value, list | dict):
        if depth >= MAX_DEPTH:
            raise Unreadable(f"is nested more than {MAX_DEPTH} deep", "attributes", "limit")
        if isinstance(value, list):
            return [_checked(item, depth + 1) for item in value]
        return {_checked(name, depth): _checked(item, depth + 1) for name, item in value.items()}
    return value


def _nul() -> Unreadable:
    return Unreadable("holds a NUL character", "attributes")
