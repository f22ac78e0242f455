"""A checked tree as text again. Spacing, comments, quotes and spare brackets leave no trace.

Tallies of `where` features are stored under this text, so changing it empties them.
"""

import json
import re
from datetime import datetime

from speculapro.cel.times import format_timestamp
from speculapro.cel.tree import Node
from speculapro.cel.types import Type
from speculapro.cel.values import Uint, keys_of

_INFIX = frozenset({"||", "&&", "==", "!=", "<", "<=", ">", ">=", "in", "+", "-", "*", "/", "%"})


def to_text(node: Node, resolve_params: bool = True) -> str:
    parts = [to_text(arg, resolve_params) for arg in node.args]
    operands = [
        f"({part})" if _needs_brackets(arg) else part for arg, part in zip(node.args, parts, strict=True)
    ]
    match node.kind:
        case "literal":
            return node.name if node.name and not resolve_params else _literal(node.value)
        case "select":
            return field_path(operands[0], node.name)
        case "has":
            return f"has({field_path(operands[0], node.name)})"
        case "list":
            return f"[{', '.join(parts)}]"
        case "map":
            return _map(parts[::2], parts[1::2])
        case "loop":
            return f"{operands[0]}.{node.name}({', '.join([*node.value, *parts[1:]])})"
        case "method":
            return f"{operands[0]}.{node.name}({', '.join(parts[1:])})"
        case "call" | "screen":
            return _call(node.name, parts, operands)
    return node.name


def field_path(owner: str, field: str) -> str:
    return f"{owner}.{field}" if re.fullmatch(r"[A-Za-z_]\w*", field, re.ASCII) else f"{owner}.`{field}`"


def _needs_brackets(node: Node) -> bool:
    return node.is_call(*_INFIX, "?:", "!")


def _call(name: str, parts: list[str], operands: list[str]) -> str:
    if name == "?:":
        return "{} ? {} : {}".format(*operands)
    if name == "[]":
        return f"{operands[0]}[{parts[1]}]"
    if name in ("!", "-") and len(parts) == 1:
        return name + operands[0]
    return f" {name} ".join(operands) if name in _INFIX else f"{name}({', '.join(parts)})"


def _map(keys: list[str], values: list[str]) -> str:
    return "{" + ", ".join(f"{key}: {value}" for key, value in zip(keys, values, strict=True)) + "}"


def _literal(value: object) -> str:
    match value:
        case Uint():
            return f"{value}u"
        case bytes():
            return 'b"' + "".join(f"\\x{byte:02x}" for byte in value) + '"'
        case list():
            return f"[{', '.join(map(_literal, value))}]"
        case dict():
            return _map(
                [_literal(key) for key in keys_of(value)], [_literal(item) for item in value.values()]
            )
        case datetime():
            return f'timestamp("{format_timestamp(value)}")'
        case Type():
            return value.kind
    return json.dumps(value, ensure_ascii=False)
