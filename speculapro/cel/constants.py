"""Parameters as CEL values, and the static type of a value that is known in advance."""

import math
from collections.abc import Mapping
from datetime import UTC, date, datetime
from typing import Any

from speculapro.cel.errors import EvaluationError
from speculapro.cel.limits import CHARS_PER_STEP, MAX_PARAM_DEPTH, MAX_PARAM_VALUES
from speculapro.cel.numbers import as_int
from speculapro.cel.types import Type, join, list_of, map_of
from speculapro.cel.values import build_map, keys_of, kind_of


def type_of(value: object) -> Type:
    if isinstance(value, list):
        return list_of(join(map(type_of, value)))
    if isinstance(value, dict):
        return map_of(join(map(type_of, keys_of(value))), join(map(type_of, value.values())))
    return Type(kind_of(value))


class Constants:
    """Copies the parameters that one condition uses into exactly the types that compiled code expects."""

    def __init__(self) -> None:
        self._values_left = MAX_PARAM_VALUES

    def copy(self, value: object, depth: int = 0) -> Any:
        """Raises EvaluationError."""
        self._values_left -= 1 + (len(value) // CHARS_PER_STEP if isinstance(value, str) else 0)
        if self._values_left < 0:
            raise EvaluationError(
                f"a condition reads at most {MAX_PARAM_VALUES} values of params; use a list"
            )
        if depth > MAX_PARAM_DEPTH:
            raise EvaluationError(f"it nests over {MAX_PARAM_DEPTH} deep; flatten it")
        if isinstance(value, Mapping):
            return build_map([self.copy(part, depth + 1) for entry in value.items() for part in entry])
        if isinstance(value, list | tuple):
            return [self.copy(part, depth + 1) for part in value]
        return _scalar(value)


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
