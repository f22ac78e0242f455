"""The values that a condition reads, as a hit records them."""

import math
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from msgspec.json import encode

from speculapro.cel.limits import MAX_INPUT_BYTES, MAX_INPUTS_BYTES
from speculapro.cel.printer import field_path, to_text
from speculapro.cel.times import format_timestamp
from speculapro.cel.tree import Node
from speculapro.cel.types import INT, STRING
from speculapro.cel.values import keys_of

MATCH_OF = "match of "  # starts the label of a screening's match
_KEPT_CHARS = 100  # of a long text
_OMITTED = "inputs omitted"  # no path has a space


class Input(NamedTuple):
    label: str
    node: Node
    stands_in_for: str = ""  # it is recorded only if the list or map at this path is too large to be


def find_inputs(node: Node) -> Iterator[Input]:
    """In the order of the text."""
    if path := path_of(node):
        if node.kind == "named_list":  # it may hold half a million items
            yield Input(size_label(path), Node("call", node.offset, "size", (node,), type=INT))
        else:
            yield Input(
                path, Node("select", node.offset, node.name, node.args) if node.kind == "has" else node
            )
    elif node.is_call("in") and node.args[1].kind == "named_list" and not _uses_loop_variable(node):
        yield from find_inputs(node.args[0])
        yield Input(to_text(node, resolve_params=False), node)
    else:
        for arg in node.args:
            yield from find_inputs(arg)
        if node.kind == "screen":
            yield Input(label := to_text(node, resolve_params=False), node)
            yield Input(MATCH_OF + label, replace(node, name=MATCH_OF))
        if (container := _searched_by(node)) and not _uses_loop_variable(node):
            yield Input(to_text(node, resolve_params=False), node, container)


def _searched_by(node: Node) -> str:
    """The path of the list or map in which this node looks something up."""
    if not (node.is_call("in") or node.is_call("[]")):
        return ""
    container = node.args[1 if node.name == "in" else 0]
    return "" if container.kind == "named_list" else path_of(container)


def size_label(label: str) -> str:
    return f"size({label})"


def recorded(label: str, value: Any) -> dict[str, Any]:
    """The value ready for JSON or, if it is too large, its size and the start of a text."""
    if label.startswith(MATCH_OF):
        return {label: msgspec.to_builtins(value)} if value else {}
    if not isinstance(value, str | list | dict):
        return {label: to_json(value)}
    if len(value) <= MAX_INPUT_BYTES and len(encode(plain := to_json(value))) <= MAX_INPUT_BYTES:
        return {label: plain}
    start = {label: f"{value[:_KEPT_CHARS]}..."} if isinstance(value, str) else {}
    return start | {size_label(label): len(value)}


def bounded(inputs: dict[str, Any]) -> dict[str, Any]:
    """Without the largest entries, if that is what it takes to fit. A match goes last: clearing needs it."""
    excess = len(encode(inputs)) - MAX_INPUTS_BYTES
    if excess <= 0:
        return inputs
    excess += len(encode({_OMITTED: len(inputs)}))
    sizes = {label: len(encode({label: value})) - 1 for label, value in inputs.items()}
    for label in sorted(sizes, key=lambda each: (each.startswith(MATCH_OF), -sizes[each])):
        if excess > 0:
            excess -= sizes[label]
            del inputs[label]
    return inputs | {_OMITTED: len(sizes) - len(inputs)}


def find_reads(node: Node) -> Iterator[str]:
    if path := path_of(node):
        yield path
    else:
        for arg in node.args:
            yield from find_reads(arg)


def path_of(node: Node) -> str:
    """Such as txn.amount, params.limit or txn.attributes.agent_id; empty for anything computed."""
    if node.kind in ("read", "named_list", "literal"):
        return node.name
    if node.kind in ("select", "has"):
        key = node.name
    elif node.is_call("[]") and node.args[1].kind == "literal" and node.args[1].type == STRING:
        key = "" if node.args[1].name else node.args[1].value
    else:
        return ""
    owner = path_of(node.args[0])
    return field_path(owner, key) if owner and key else ""


def _uses_loop_variable(node: Node) -> bool:
    return any(part.kind == "name" for part in node.walk())


def to_json(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, datetime):
        return format_timestamp(value)
    if isinstance(value, list):
        return [to_json(item) for item in value]
    if isinstance(value, dict):
        return {str(key): to_json(item) for key, item in zip(keys_of(value), value.values(), strict=True)}
    return value
