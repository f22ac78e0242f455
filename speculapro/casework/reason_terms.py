"""Names the sides of a comparison: fields, features, look-ups and sums over them."""

import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from speculapro.casework import reason_words as words
from speculapro.casework.reason_values import Parts, Recorded, is_constant
from speculapro.casework.reason_words import Unspeakable
from speculapro.cel.inputs import path_of
from speculapro.cel.tree import Node
from speculapro.cel.types import INT, STRING
from speculapro.features.definitions import Feature
from speculapro.records.model import Workspace

_ARITHMETIC = {"+": "plus", "-": "minus", "*": "times", "/": "divided by"}
_TIDYING = {"string": "", "trim": "", "upperAscii": " in capitals", "lowerAscii": " in lower case"}
_MOST_ITEMS = 5
_THIS_AMOUNT = "this transaction's amount"


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def bare(node: Node) -> Node:
    """Without a conversion that changes nothing for a reader."""
    return bare(node.args[0]) if node.is_call("double", "dyn") and node.args[0].type != STRING else node


def is_lookup(node: Node) -> bool:
    """Such as params.limits[customer.kyc_level]."""
    return node.is_call("[]") and is_constant(node.args[0]) and not is_constant(node)


def feature_name(node: Node) -> str | None:
    node = bare(node)
    return node.name.removeprefix("features.") if path_of(node).startswith("features.") else None


class Terms:
    """Each method raises Unspeakable, or EvaluationError for a value that was not recorded."""

    def __init__(
        self,
        workspace: Workspace,
        parts: Parts,
        recorded: Recorded,
        features: dict[str, tuple[Feature, str]],
        test_words: Callable[["Terms", Node, bool], str],
    ) -> None:
        """`features` has the words for the records that each measures. `test_words` tells a loop's test."""
        self._test_words = test_words
        self.workspace = workspace
        self._parts = parts
        self._recorded = recorded
        self._features = features
        self._last_counted = ""

    def value(self, node: Node) -> Any:
        return self._parts.value(node, self._recorded)

    def shown(self, value: object, unit: str = "") -> str:
        if isinstance(value, str):
            return words.quoted(value) if value else "blank"
        if isinstance(value, bool):
            return str(value).lower()
        if is_number(value):
            return words.number(self.workspace, Decimal(repr(value)), unit)
        raise Unspeakable

    def amounts(self, listed: list[float]) -> str:
        shown = [self.shown(each, words.MONEY) for each in listed[:_MOST_ITEMS]]
        more = len(listed) - _MOST_ITEMS
        return words.joined([*shown, f"{more:,} more"] if more > 0 else shown)

    def choices(self, node: Node, unit: str) -> str:
        items = list(self.value(node))
        if not 0 < len(items) <= _MOST_ITEMS:
            return f"the rule's {len(items):,} values"
        return words.joined([self.shown(item, unit) for item in items], "or")

    def name(self, node: Node) -> str:
        node = bare(node)
        if is_constant(node):
            return self.shown(self.value(node))
        if name := feature_name(node):
            feature, counted = self._features[name]
            return f"{words.measure(feature)} {counted}"
        if node.kind == "screen":
            return f"the screening score of {self.name(node.args[0])}"
        if node.kind == "name":  # `among` lets no other loop's variable get here
            return "the listed amount"
        if node.is_call("[]") and feature_name(node.args[0]) and is_constant(node.args[1]):
            return f"number {self.value(node.args[1]) + 1} of {self.name(node.args[0])}"
        if is_lookup(node):
            return f"the threshold for {self.name(node.args[1])}"
        if node.kind in ("read", "select", "call") and path_of(node):
            return words.field(path_of(node))[0]
        if node.kind in ("call", "method") and node.name in _TIDYING:
            return self.name(node.args[0]) + _TIDYING[node.name]
        if node.is_call("int") and node.args[0].type != STRING:
            return f"the whole part of {self._operand(node.args[0], brackets=True)}"
        if node.name == "size" and node.kind in ("call", "method"):
            if node.args[0].kind == "loop" and node.args[0].name == "filter":
                listed, test = self.among(node.args[0])
                return f"among {listed}, the number where {test}"
            if feature_name(node.args[0]):
                return f"the count of {self.name(node.args[0])}"
            return f"the length of {self.name(node.args[0])}"
        if node.is_call(*_ARITHMETIC) and len(node.args) == 2 and (node.name, node.type) != ("/", INT):
            left, right = map(bare, node.args)
            brackets = node.name in "*/" and left.is_call("+", "-")
            return f"{self._operand(left, brackets)} {_ARITHMETIC[node.name]} {self._operand(right, True)}"
        raise Unspeakable

    def among(self, loop: Node) -> tuple[str, str]:
        """The list of amounts that a loop goes through, and its test."""
        if not feature_name(loop.args[0]) or len(loop.value) != 1:
            raise Unspeakable
        return self.name(loop.args[0]), self._test_words(self, loop.args[1], True)

    def _operand(self, node: Node, brackets: bool) -> str:
        is_sum = bare(node).is_call(*_ARITHMETIC) and not is_constant(node)
        return f"({self.name(node)})" if brackets and is_sum else self.name(node)

    def subject(self, node: Node) -> str:
        """With its verb, and without repeating the records that the last subject named."""
        name = feature_name(node)
        if name is None:
            self._last_counted = ""
            return f"{_THIS_AMOUNT if path_of(node) == 'txn.amount' else self.name(node)} was"
        feature, counted = self._features[name]
        is_repeated, self._last_counted = counted == self._last_counted, counted
        if is_repeated:
            counted = "those events" if feature.direction == "event" else "those transactions"
        if feature.agg == "sum" and not feature.of:
            return f"{counted} came to{' a net' if feature.net else ''}"
        return f"{words.measure(feature)} {counted} was"

    def unit(self, node: Node) -> str:
        node = bare(node)
        if is_constant(node) or is_lookup(node):
            return ""
        if name := feature_name(node):
            return words.unit_of(self._features[name][0])
        if path_of(node):
            return words.field(path_of(node))[1]
        if node.is_call("int"):
            return self.unit(node.args[0])
        if not node.is_call(*_ARITHMETIC):
            return ""
        units = {self.unit(arg) for arg in node.args if not is_constant(arg)}
        if node.name in "+-":
            return units.pop() if len(units) == 1 else ""
        left, right = node.args
        if is_constant(right) or (feature_name(right) and not self.unit(right)):
            return self.unit(left)
        return self.unit(right) if node.name == "*" and is_constant(left) else ""
