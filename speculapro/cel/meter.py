"""Loops, patterns and concatenation: the operations whose cost depends on the data.

Each evaluation that uses one has its own Meter, and pays before it works.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from itertools import chain
from typing import Any, TypeVar

from speculapro.cel.errors import EvaluationError, TooManySteps
from speculapro.cel.limits import CHARS_PER_STEP, MAX_PATTERN_SIZE, MAX_STEPS
from speculapro.cel.values import BoolKey, as_bool, build_map, keys_of, kind_of

T = TypeVar("T")
Body = Callable[[Any], Any]
_PATTERN_WORK_PER_STEP = 256  # characters times instructions, which is RE2's worst case


class Meter:
    __slots__ = ("_steps_left",)

    def __init__(self) -> None:
        self._steps_left = MAX_STEPS

    def charge(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise TooManySteps(f"the condition needs over {MAX_STEPS} steps; use `in`, or loop over less")

    def weigh(self, value: T) -> T:
        """Pay for one pass over a value, and return it."""
        if isinstance(value, str | bytes):
            self.charge(len(value) // CHARS_PER_STEP)
        elif isinstance(value, list | dict):
            self.charge(len(value))
            for item in [*value, *value.values()] if isinstance(value, dict) else value:
                self.weigh(item)
        return value

    def listed(self, items: frozenset[str]) -> list[str]:
        """A named list in an order that is the same in every process."""
        self.charge(len(items))
        return _sorted(items)

    def items(self, container: object, steps_each: int) -> list[Any]:
        if not isinstance(container, list | dict):
            raise EvaluationError(f"a loop needs a list or a map, found {kind_of(container)}")
        self.charge(len(container) * steps_each)
        return container if isinstance(container, list) else keys_of(container)

    def pairs(self, container: Any, steps_each: int) -> list[tuple[Any, Any]]:
        """A map goes by its keys: their stored order can differ between the stream and a rebuild."""
        items = self.items(container, steps_each)
        if isinstance(container, list):
            return list(enumerate(items))
        pairs = zip(items, container.values(), strict=True)
        return sorted(pairs, key=lambda pair: (type(pair[0]) is not bool, type(pair[0]) is str, pair[0]))

    def matches(self, text: object, pattern: Any) -> bool:
        if not isinstance(text, str):
            raise EvaluationError(f"matches needs a string, found {kind_of(text)}")
        self.charge(20 + len(text) * pattern.programsize // _PATTERN_WORK_PER_STEP)
        return pattern.search(text) is not None


@lru_cache(maxsize=256)
def _sorted(items: frozenset[str]) -> list[str]:
    """Shared between evaluations, which is safe because no condition can change a list."""
    return sorted(items)


@lru_cache(maxsize=256)
def compile_pattern(pattern: str) -> Any:
    import re2  # type: ignore[import-untyped]

    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    options.max_mem = 1 << 20
    try:
        compiled = re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")[:80]
        raise EvaluationError(f"RE2 refuses this pattern ({reason}); it has no look-around or \\1") from None
    if compiled.programsize > MAX_PATTERN_SIZE:
        raise EvaluationError("this pattern is too large; use smaller repeat counts, or a list")
    return compiled


def decide(decisive: bool, operands: Iterable[Callable[[], object]]) -> bool:
    """|| when `decisive` is true, && when false: one decisive operand outweighs any error."""
    failure: EvaluationError | None = None
    for operand in operands:
        try:
            if as_bool(operand()) is decisive:
                return decisive
        except TooManySteps as error:
            failure = error  # the operand that was cut off might have outweighed the other errors
        except EvaluationError as error:
            failure = failure or error
    if failure:
        raise failure
    return not decisive


def _map(items: list[Any], *bodies: Body) -> list[Any]:
    *tests, transform = bodies
    return [transform(item) for item in items if all(as_bool(test(item)) for test in tests)]


def _transform_map(pairs: list[Any], *bodies: Body) -> dict[Any, Any]:
    *tests, transform = bodies
    entries = _map(pairs, *tests, lambda pair: (pair[0], transform(pair)))
    return {BoolKey(key) if type(key) is bool else key: value for key, value in entries}


def _transform_entries(pairs: list[Any], *bodies: Body) -> dict[Any, Any]:
    keys_and_values: list[Any] = []
    for entries in _map(pairs, *bodies):
        if not isinstance(entries, dict):
            raise EvaluationError(f"transformMapEntry needs a map for each item, found {kind_of(entries)}")
        keys_and_values += chain.from_iterable(zip(keys_of(entries), entries.values(), strict=True))
    return build_map(keys_and_values)


# With two variables, an item is a pair.
LOOPS: dict[str, Callable[..., Any]] = {
    "all": lambda items, test: decide(False, (partial(test, item) for item in items)),
    "exists": lambda items, test: decide(True, (partial(test, item) for item in items)),
    "exists_one": lambda items, test: sum(as_bool(test(item)) for item in items) == 1,
    "filter": lambda items, test: [item for item in items if as_bool(test(item))],
    "map": _map,
    "transformList": _map,
    "transformMap": _transform_map,
    "transformMapEntry": _transform_entries,
}
