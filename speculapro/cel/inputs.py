"""The values that a condition reads, as a hit records them."""

import math
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from speculapro.cel.printer import field_path, to_text
from speculapro.cel.times import format_timestamp
from speculapro.cel.tree import Node
from speculapro.cel.types import INT, STRING
from speculapro.cel.values import keys_of


def find_inputs(node: Node) -> Iterator[tuple[str, Node]]:
    """Each input's label and the expression for its value, in the order of the text."""
    if path := path_of(node):
        if node.kind == "named_list":  # it may hold half a million items
            yield f"size({path})", Node("call", node.offset, "size", (node,), type=INT)
        else:
            yield path, Node("select", node.offset, node.name, node.args) if node.kind == "has" else node
    elif node.is_call("in") and node.args[1].kind == "named_list" and not _uses_loop_variable(node):
        yield from find_inputs(node.args[0])
        yield to_text(node, resolve_params=False), node
    else:
        for arg in node.args:
            yield from find_inputs(arg)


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
