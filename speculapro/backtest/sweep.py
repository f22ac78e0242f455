"""Copies of a rule that differ in some parameters, to run beside it."""

import math
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any, NamedTuple

import msgspec

from speculapro.backtest.params import Keys, leaves, with_values
from speculapro.base.errors import Field, Invalid, UsageError, with_fields
from speculapro.base.yaml_file import parse_documents, suggest
from speculapro.rules.definition import Rule, RunningRule

MAX_VALUES = 50
MAX_COMBINATIONS = 100


class Sweep(msgspec.Struct, frozen=True):
    rule: str
    params: list[str]  # with dots, if one is inside a map
    current: list[Any]
    variants: list[tuple[list[Any], RunningRule]]  # the values of each copy, whose ID is no valid rule's


class _Axis(NamedTuple):
    text: str
    rule: Rule
    keys: Keys
    current: Any
    values: list[Any]


def parse_sweeps(texts: Iterable[str], rules: Sequence[Rule], together: bool = False) -> list[Sweep]:
    """With `together`, those of one rule become one sweep, of every combination."""
    groups: dict[object, list[_Axis]] = {}
    for number, text in enumerate(texts):
        try:
            axis = _parse(text, rules)
        except Invalid as error:
            raise UsageError(Field("sweep", text), f": {error}") from None
        groups.setdefault(axis.rule.id if together else number, []).append(axis)
    if together and all(len(axes) == 1 for axes in groups.values()):
        raise UsageError(*with_fields("{together} combines parameters of one rule; give {sweep} for each"))
    return [_sweep(axes, number) for number, axes in enumerate(groups.values())]


def _sweep(axes: list[_Axis], number: int) -> Sweep:
    rule, keys, given = axes[0].rule, [axis.keys for axis in axes], Field("sweep", axes[-1].text)
    if len(set(keys)) < len(keys):
        raise UsageError(given, ": a parameter is named twice; give all its values at once")
    if (count := math.prod(len(axis.values) for axis in axes)) > MAX_COMBINATIONS:
        raise UsageError(given, f": that makes {count:,} combinations; the limit is {MAX_COMBINATIONS}")
    variants = []
    for position, values in enumerate(product(*(axis.values for axis in axes))):
        try:
            copy = rule.with_params(with_values(rule.params, dict(zip(keys, values, strict=True))))
        except Invalid as error:
            raise UsageError(given, f": {error}") from None
        variants.append((list(values), as_copy(copy, f"{number} {position}")))
    return Sweep(rule.id, [".".join(each) for each in keys], [axis.current for axis in axes], variants)


def as_copy(rule: Rule, mark: str) -> RunningRule:
    """It raises no alert, and its ID is no valid rule's."""
    return RunningRule(msgspec.structs.replace(rule, id=f"{rule.id} {mark}"), version=0, shadow=True)


def _parse(text: str, rules: Sequence[Rule]) -> _Axis:
    name, _, listed = (part.strip() for part in text.partition("="))
    if not listed:
        raise Invalid("give RULE.PARAM=A,B,C")
    known = {
        ".".join((rule.id, *keys)): (rule, keys, value)
        for rule in reversed(rules)
        for keys, value in leaves(rule.params).items()
    }
    if name not in known:
        remedy = suggest(name, sorted(known)) if known else "move the threshold into the rule's params"
        raise Invalid(f"there is no such rule and parameter; {remedy}")
    rule, keys, current = known[name]
    return _Axis(text, rule, keys, current, _values(listed, current))


def _values(listed: str, current: Any) -> list[Any]:
    """Read as the parameter's own type, so that 5000 stands for the amount 5000.0."""
    kinds: dict[type, Any] = {float: list[float], int: list[int], bool: list[bool], str: list[str]}
    try:
        (document,) = parse_documents(f"[{listed}]", "")
        values: list[Any] = document.convert(kinds.get(type(current), list[list[Any]]))
    except (Invalid, ValueError):
        example = msgspec.json.encode(current).decode()
        raise Invalid(f"give values like the present one, {example}, with commas between them") from None
    if not 1 <= len(values) <= MAX_VALUES:
        raise Invalid(f"give from 1 to {MAX_VALUES} values")
    return values
