"""The values that a condition can take, given what its inputs can be.

It may include a value that never comes up, and never leaves out one that does. An error is no value.
"""

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

from speculapro.cel import overloads, values
from speculapro.cel.errors import EvaluationError, TooManySteps
from speculapro.cel.meter import Meter, compile_pattern
from speculapro.cel.tree import Node

MAX_COMBINATIONS = 1024  # of an operation's operands; with more, its result may be anything
Never = Callable[[Sequence[str]], str]  # says that a value neither is nor holds any of these


@dataclass(frozen=True)
class Possible:
    values: Sequence[Any] | None = None  # None: anything
    because: tuple[str, ...] = ()  # why there are no others
    members: frozenset[str] | None = None  # all that a list can hold, or all the keys that a map can have
    holds_blank: bool = True  # whether a list may hold the empty string
    never: Never | None = None

    def can_be(self, truth: bool) -> bool:
        return self.values is None or any(value is truth for value in self.values)


ANYTHING = Possible()
Inputs = Callable[[Node], Possible]  # for each node that is a `read` or a `named_list`

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "==": values.equal,
    "!=": lambda left, right: not values.equal(left, right),
    "in": lambda item, among: item in among if _is_text_in_list(item, among) else values.is_in(item, among),
    "[]": partial(values.index, label=""),
    "has": operator.truth,
    "dyn": lambda value: value,
    "matches": lambda text, pattern: Meter().matches(text, compile_pattern(pattern)),
}


def possible(node: Node, inputs: Inputs, items: Mapping[str, Possible] | None = None) -> Possible:
    """`items` are the variables of the loops around the node."""
    items = items or {}
    match node.kind:
        case "literal":
            return Possible([node.value])
        case "read" | "named_list":
            return inputs(node)
        case "name":
            return items[node.name]
        case "loop":
            return _loop(node, inputs, items)
    args = [possible(arg, inputs, items) for arg in node.args]
    match node.kind:
        case "list":
            return _apply(lambda *listed: list(listed), args)
        case "map":
            return _apply(lambda *entries: values.build_map(list(entries)), args)
        case "has":
            return _if_absent(args[0], Possible([node.name]), [False])
        case "select":
            return _if_absent(args[0], Possible([node.name]), [])
    return _operation(node.name, args)


def _operation(name: str, args: list[Possible]) -> Possible:
    if name in ("&&", "||"):
        return _logic(name == "||", args)
    if name == "?:":
        return _choice(*args)
    if name == "in" and args[1].members is not None:
        return _if_absent(args[1], args[0], [False])
    if name == "[]" and args[0].members is not None:
        return _if_absent(args[0], args[1], [])
    if name == "in" and args[0].values == [""] and not args[1].holds_blank:
        return Possible([False], _reasons(args))
    if name == "in" and args[1].values == [[]]:
        return Possible([False], args[1].because)
    if name not in _OPERATIONS and not overloads.candidates(name):
        return ANYTHING
    if name in overloads.METERED:
        return _apply(partial(overloads.dispatch_metered, Meter(), name), args)
    result = _apply(_OPERATIONS.get(name) or partial(overloads.dispatch, name), args)
    finds_nothing = result.values == [] if name == "[]" else name in ("==", "in") and not result.can_be(True)
    if finds_nothing:
        for one, other in (args, args[::-1]):
            if one.never and not other.because and (sought := _texts(other.values or ())):
                return Possible(result.values, (one.never(sought),))
    return result


def _apply(function: Callable[..., Any], args: Sequence[Possible]) -> Possible:
    if failing := [arg for arg in args if arg.values == []]:
        return Possible([], _reasons(failing))
    choices = [arg.values for arg in args if arg.values]
    if len(choices) < len(args) or math.prod(map(len, choices)) > MAX_COMBINATIONS:
        return ANYTHING
    results = {}
    for operands in product(*choices):
        try:
            result = function(*operands)
        except TooManySteps:
            return ANYTHING  # the combinations share one meter, and a transaction has its own
        except EvaluationError:
            continue
        results[type(result), repr(result)] = result  # to Python, 1 and true are one key
    return Possible(list(results.values()), _reasons(args))


def _logic(decisive: bool, args: list[Possible]) -> Possible:
    """One operand that is `decisive` settles it. The other result needs them all."""
    in_the_way = [arg for arg in args if not arg.can_be(not decisive)]
    results = [decisive] * any(arg.can_be(decisive) for arg in args) + [not decisive] * (not in_the_way)
    return Possible(results, () if len(results) == 2 else _reasons(in_the_way or args))


def _choice(test: Possible, if_true: Possible, if_false: Possible) -> Possible:
    taken = [result for truth, result in ((True, if_true), (False, if_false)) if test.can_be(truth)]
    if any(result.values is None for result in taken):
        return ANYTHING
    results = [value for result in taken for value in result.values or ()]
    return Possible(results, _reasons(taken if len(taken) == 2 else [test, *taken]))


def _if_absent(container: Possible, key: Possible, result: list[Any]) -> Possible:
    """A look-up, which gives `result` where the container never holds the key."""
    if container.values == []:
        return container
    if container.members is None or container.never is None:
        return ANYTHING
    if key.values is None or not all(type(each) is str for each in key.values):
        return ANYTHING if container.members else Possible(result, container.because)
    if container.members.isdisjoint(key.values):
        return Possible(result, key.because or (container.never(key.values),))
    return ANYTHING


def _loop(node: Node, inputs: Inputs, items: Mapping[str, Possible]) -> Possible:
    over = possible(node.args[0], inputs, items)
    if over.values in ([[]], [{}]):
        empty: dict[str, Any] = {"list": [], "map": {}, "bool": node.name == "all"}
        return Possible([empty[node.type.kind]], over.because)
    if node.name not in ("exists", "exists_one"):
        return ANYTHING
    item = ANYTHING
    if over.members is not None:
        item = Possible(sorted(over.members), over.because, never=over.never)
    elif over.values and all(type(each) is list for each in over.values):
        item = Possible([member for each in over.values for member in each], over.because)
    pair = {"list": (ANYTHING, item), "map": (item, ANYTHING)}.get(
        node.args[0].type.kind, (ANYTHING, ANYTHING)
    )
    variables = zip(node.value, pair if len(node.value) == 2 else (item,), strict=True)
    test = possible(node.args[1], inputs, {**items, **dict(variables)})
    return ANYTHING if test.can_be(True) else Possible([False], test.because)


def _is_text_in_list(item: Any, among: Any) -> bool:
    """Python agrees with CEL about these, and is much faster."""
    return type(item) is str and type(among) is list


def _texts(constants: Iterable[Any]) -> list[str]:
    flat = (each for value in constants for each in (value if isinstance(value, list | dict) else [value]))
    return [each for each in flat if isinstance(each, str) and each]


def _reasons(args: Iterable[Possible]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(reason for arg in args for reason in arg.because))
