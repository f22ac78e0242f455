"""Finds the parameters that can only take hits away when moved one way, and the values to try. No I/O.

A param counts if every comparison that reads it agrees on the way. So the edge of a band moves, and one
that shifts the whole band, or is tested for equality, does not.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from speculapro.backtest.params import Keys, leaves
from speculapro.cel.api import check
from speculapro.cel.printer import field_path
from speculapro.cel.tree import Node
from speculapro.features.definitions import DISTINCT_AGGS
from speculapro.records.model import Workspace
from speculapro.rules import variables
from speculapro.rules.definition import Rule, check_when
from speculapro.rules.files import packed_rules

# How a call's result follows each argument: with it, or against it. True counts as more than false.
_FOLLOWS = {
    **dict.fromkeys((">", ">=", "/"), (1, -1)),
    **dict.fromkeys(("<", "<="), (-1, 1)),
    **dict.fromkeys(("+", "*"), (1, 1)),
    **dict.fromkeys(("double", "int"), (1,)),
    "!": (-1,),
    "?:": (0, 1, 1),
    "[]": (1, 0),
}
# How a feature follows the records that its `where` lets in.
_GROWS = {"count": 1, "sum": 1, "max": 1, **dict.fromkeys(DISTINCT_AGGS, 1)}
_ROUND = (*range(10, 16), *range(16, 24, 2), 25, 28, *range(30, 100, 5))  # each about a tenth above the last
_NUMBERS = sorted({*range(1, 25), 0.98, 0.99, *(float(f"{n}e{e}") for n in _ROUND for e in range(-5, 13))})
_REACH = 1000  # times the present value
_TALLIED_VALUES = 12  # each value of a param that a `where` reads needs tallies of its own
_TALLIED_REACH = 20


class Lever(NamedTuple):
    keys: Keys
    values: list[float]  # ever stricter
    is_tallied: bool  # a feature's `where` reads it


def set_by_law(rule: Rule) -> set[str]:
    """A copy of a pack's rule may be older than the key."""
    packed = (each for rules in packed_rules().values() for each in rules if each.id == rule.id)
    return {name for each in (rule, *packed) for name in each.set_by_law} & rule.params.keys()


def find_levers(rule: Rule, workspace: Workspace) -> list[Lever]:
    if rule.action == "block":
        return []
    when = check_when(rule.written, rule.features).tree
    in_when, comparisons = list(_ways(when, 1)), list(_comparisons(when, 1))
    in_where: list[tuple[str, int]] = []
    for name, feature in rule.written.features.items():
        for way in {way for path, way in in_when if path == f"features.{name}"} if feature.where else ():
            tree = check(str(feature.where).strip(), variables.for_where(workspace, rule.params)).tree
            may_fall = feature.of and feature.agg != "distinct"  # what it measures may be negative
            grows = 0 if may_fall else _GROWS.get(feature.agg, 0)
            in_where += _ways(tree, way * grows)
            comparisons += _comparisons(tree, way * grows)
    derived = (each for feature in rule.features.values() for each in (*feature.by, feature.of) if each)
    in_where += [(path, 0) for each in derived for path in each.reads]
    fixed, levers = set_by_law(rule), []
    tied = _tied_to(fixed, rule, comparisons)
    for keys, value in leaves(rule.params).items():
        paths = set(_paths(keys))
        ways = {way for path, way in (*in_when, *in_where) if path in paths}
        is_free = keys[0] not in fixed and paths.isdisjoint(tied)
        if is_free and type(value) in (int, float) and ways in ({1}, {-1}):
            is_tallied = any(path in paths for path, _ in in_where)
            levers.append(Lever(keys, _values(value, ways == {-1}, is_tallied), is_tallied))
    return [lever for lever in levers if lever.values]


def _tied_to(fixed: set[str], rule: Rule, comparisons: list[set[tuple[str, int]]]) -> set[str]:
    """What could move a legal threshold: a factor on it, or another bound on the same side of its figure."""
    by_law = {path for keys in leaves(rule.params) if keys[0] in fixed for path in _paths(keys)}
    legal = [reads for reads in comparisons if any(path in by_law for path, _ in reads)]
    bounded = {(path, way) for reads in legal for path, way in reads if path}
    return {path for reads in comparisons if reads & bounded for path, _ in reads}


def _comparisons(node: Node, way: int) -> Iterator[set[tuple[str, int]]]:
    """What each one reads, as `_ways` gives it."""
    if node.is_call("<", "<=", ">", ">="):
        yield set(_ways(node, way))
    else:
        for arg, follows in zip(node.args, _follows(node), strict=False):
            yield from _comparisons(arg, way * follows)


def _ways(node: Node, way: int) -> Iterator[tuple[str, int]]:
    """Each param and variable, with 1 if more of it makes more hits, -1 if fewer, and 0 if either."""
    if node.kind in ("literal", "read"):
        yield node.name, way
        return
    args = node.args
    if node.is_call("in") and isinstance(args[1].value, dict):
        args = args[:1]  # only the map's keys are read
    for arg, follows in zip(args, _follows(node), strict=False):
        yield from _ways(arg, way * follows)


def _follows(node: Node) -> tuple[int, ...]:
    if node.is_call("&&", "||"):
        return (1,) * len(node.args)
    if node.is_call("-"):
        return (1, -1)[-len(node.args) :]
    if node.is_call("*", "/") and any(map(_may_be_negative, node.args)):
        return 0, 0
    return _FOLLOWS[node.name] if node.is_call(*_FOLLOWS) else (0,) * len(node.args)


def _may_be_negative(node: Node) -> bool:
    """A difference is taken to be of a whole and its part, as in 90 days less today."""
    is_number = node.kind == "literal" and type(node.value) in (int, float)
    return (is_number and node.value < 0) or (node.is_call("-") and len(node.args) == 1)


def _paths(keys: Keys) -> Iterator[str]:
    """A condition reads a value by its own path, or through a map around it."""
    path = "params"
    for key in keys:
        yield (path := field_path(path, key))


def _values(now: Any, upwards: bool, is_tallied: bool) -> list[float]:
    if now < 0:
        return [-value for value in _values(-now, not upwards, is_tallied)]
    reach = _TALLIED_REACH if is_tallied else _REACH
    if upwards:
        top = 0.99 if 0 < now < 1 else now * reach or 1e9  # a share stays short of the whole
        values = [value for value in _NUMBERS if now < value <= top and (now or value >= 1)]
    else:
        values = [value for value in reversed(_NUMBERS) if now / reach <= value < now]
    values = [type(now)(value) for value in values if type(now) is float or value == int(value)]
    if is_tallied and len(values) > _TALLIED_VALUES:  # close together at first, then further apart
        last = len(values) - 1
        places = {math.ceil(last * (n / (_TALLIED_VALUES - 1)) ** 2) for n in range(_TALLIED_VALUES)}
        values = [values[place] for place in sorted(places)]
    return values
