"""Parameters as CEL values, and the static type of a value that is known in advance."""

import math
from collections.abc import Mapping
from datetime import UTC, date, datetime
from typing import Any

from speculapro.cel.errors import EvaluationError
from speculapro.cel.limits import MAX_PARAM_DEPTH, MAX_PARAM_VALUES
from speculapro.cel.numbers import as_int
from speculapro.cel.types import Type, join, list_of, map_of
from speculapro.cel.values import build_map, keys_of, kind_of


def type_of(value: object) -> Type:
    if isinstance(value, list):
        return list_of(join(map(type_of, value)))
    if isinstance(value, dict):
        return map_of(join(map(type_of, keys_of(value))), join(map(type_of, value.values())))
    return Type(kind_of(value))


def import_constant(value: object) -> Any:
    """A copy made of exactly the types that compiled code expects. Raises EvaluationError."""
    values_left = MAX_PARAM_VALUES

    def copy(item: object, depth: int) -> Any:
        nonlocal values_left
        values_left -= 1
        if values_left < 0 or depth > MAX_PARAM_DEPTH:
            raise EvaluationError(
                f"it has over {MAX_PARAM_VALUES} values or {MAX_PARAM_DEPTH} levels; use a list"
            )
        if isinstance(item, Mapping):
            return build_map([copy(part, depth + 1) for entry in item.items() for part in entry])
        if isinstance(item, list | tuple):
            return [copy(part, depth + 1) for part in item]
        return _scalar(item)

    return copy(value, 0)


def _scalar(value: object) -> object:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return as_int(int(value))
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if isinstance(value, datetime) and value.tzinfo:
        return datetime.fromisoformat(value.astimezone(UTC).isoformat())
    if isinstance(value, date):
        raise EvaluationError('a time needs an offset; write timestamp(...) around "2026-03-03T00:00:00Z"')
    raise EvaluationError("it is not a finite number, a string, a bool, a list or a map")
