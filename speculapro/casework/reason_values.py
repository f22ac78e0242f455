"""The value that any part of a condition had, from what a hit recorded."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import Any

from speculapro.casework.hits import StoredHit
from speculapro.cel.api import Checked, compile_function
from speculapro.cel.declarations import Declarations, Variable
from speculapro.cel.errors import EvaluationError
from speculapro.cel.inputs import path_of, size_label
from speculapro.cel.printer import to_text
from speculapro.cel.tree import Node
from speculapro.cel.types import BOOL, Type

_DECLARATIONS = Declarations(("recorded",), {})
_FROM_JSON: dict[str, Callable[[Any], Any]] = {"double": float, "timestamp": datetime.fromisoformat}


def is_constant(node: Node) -> bool:
    return node.is_constant


class Recorded:
    """What is not known is an EvaluationError, which `&&` and `||` absorb only if it cannot matter."""

    def __init__(self, hit: StoredHit | None = None) -> None:
        self._values: dict[str, Any] = {}
        if hit:
            self._values = hit.inputs | {f"features.{name}": value for name, value in hit.features.items()}

    def lists(self, label: str) -> bool:
        return label in self._values

    def read(self, label: str, kind: str) -> Any:
        if label not in self._values or size_label(label) in self._values:  # the latter was cut short
            raise EvaluationError(f"{label} was not recorded")
        value = self._values[label]
        return _FROM_JSON[kind](value) if kind in _FROM_JSON else value

    def has(self, label: str) -> bool:
        if label in self._values or size_label(label) in self._values:
            return True
        if "inputs omitted" in self._values:
            raise EvaluationError(f"{label} may have been left out")
        return False


class Parts:
    """Compiles each part of one rule's trees when it is first asked for."""

    def __init__(self) -> None:
        self._functions: dict[int, tuple[Node, Callable[[Recorded], Any]]] = {}

    def value(self, node: Node, recorded: Recorded) -> Any:
        """Raises EvaluationError."""
        if id(node) not in self._functions:
            checked = Checked(_substituted(node), _DECLARATIONS, is_condition=False)
            self._functions[id(node)] = node, compile_function(checked)  # the node keeps its id taken
        return self._functions[id(node)][1](recorded)


def _substituted(node: Node) -> Node:
    if is_constant(node):
        return node
    if node.kind == "has" and (path := path_of(node)):
        return _asking("has", path)
    if path := path_of(node):
        return _asking("read", path, node.type)
    if node.kind == "screen":
        return _asking("read", to_text(node, resolve_params=False), node.type)
    computed = replace(node, args=tuple(map(_substituted, node.args)))
    # Of a large list or map, a hit keeps only the answer.
    if node.is_call("in", "[]"):
        label = to_text(node, resolve_params=False)
    elif node.name == "size" and node.kind in ("call", "method") and path_of(node.args[0]):
        label = size_label(path_of(node.args[0]))
    else:
        return computed
    answer = _asking("read", label, node.type)
    return Node("call", 0, "?:", (_asking("lists", label), answer, computed), type=node.type)


def _asking(method: str, label: str, type_: Type = BOOL) -> Node:
    """A label is the author's text, so it enters the compiled source only as a quoted string."""
    kind = f", {type_.kind!r}" if method == "read" else ""
    return Node("read", 0, label, value=Variable(type_, f"recorded.{method}({label!r}{kind})"), type=type_)
