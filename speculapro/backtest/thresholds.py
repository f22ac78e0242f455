"""Finds the numbers that a rule's condition compares its features with."""

import math
import operator
from collections import defaultdict
from collections.abc import Iterator

import msgspec

from speculapro.cel.api import Checked, compile_function
from speculapro.cel.errors import EvaluationError
from speculapro.cel.tree import Node
from speculapro.rules.definition import Rule, check_when

_TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "=="}


class Threshold(msgspec.Struct, frozen=True):
    comparison: str  # with the feature on the left
    value: float

    def holds(self, reading: float) -> bool:
        return bool(_TESTS[self.comparison](reading, self.value))

    def cuts(self, is_count: bool) -> set[float]:
        """The lowest readings at which the comparison's answer changes."""
        at = math.ceil(self.value) if is_count else self.value
        above = math.floor(self.value) + 1 if is_count else math.nextafter(self.value, math.inf)
        return {"<": {at}, ">=": {at}, "<=": {above}, ">": {above}, "==": {at, above}}[self.comparison]


def find_thresholds(rule: Rule) -> dict[str, list[Threshold]]:
    """By feature. One that is compared only with other readings has none."""
    checked = check_when(rule.written, rule.features)
    found: dict[str, list[Threshold]] = defaultdict(list)
    for node in checked.tree.walk():
        if not node.is_call(*_TESTS):
            continue
        left, right = node.args
        for subject, comparison, limit in ((left, node.name, right), (right, _MIRRORED[node.name], left)):
            if name := _feature_name(subject):
                found[name] += (Threshold(comparison, value) for value in _numbers(limit, checked))
    return {name: list(dict.fromkeys(thresholds)) for name, thresholds in found.items()}


def _feature_name(node: Node) -> str:
    if node.is_call("double"):
        return _feature_name(node.args[0])
    owner, _, name = node.name.partition(".")
    return name if node.kind == "read" and owner == "features" else ""


def _numbers(node: Node, checked: Checked) -> Iterator[float]:
    """A constant's value, or every value of a table such as `params.limits[customer.kyc_level]`."""
    if node.is_call("[]") and not node.is_constant:
        node = node.args[0]
    if not node.is_constant:
        return
    constant = compile_function(Checked(node, checked.declarations, is_condition=False))
    try:
        value = constant(*[None for _ in checked.declarations.arguments])
    except EvaluationError:
        return
    for number in value.values() if isinstance(value, dict) else [value]:
        if type(number) in (int, float) and math.isfinite(number):
            yield number
