"""A rule's text with other parameters. Its comments stay, and its stories keep the values that they test."""

from collections.abc import Iterator
from typing import Any

import msgspec
from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, Node

from speculapro.backtest.budget.search import Values
from speculapro.backtest.params import with_values
from speculapro.base.errors import Invalid
from speculapro.base.yaml_file import dump_yaml, parse_documents
from speculapro.rules.definition import Rule

_Edit = tuple[int, int, str]  # from where, to where, and the new text


def with_new_values(rule: Rule, values: Values) -> str:
    text = rule.source or dump_yaml(rule.document)
    wanted = _parsed(text)
    pinned = {keys[0]: rule.params[keys[0]] for keys in values}
    if not pinned:
        return text
    wanted["params"] = with_values(rule.params, values)
    for story in wanted.get("tests") or ():
        story["params"] = pinned | (story.get("params") or {})
    try:
        for start, end, new in sorted(_edits(YAML(typ="safe", pure=True).compose(text), values, pinned))[
            ::-1
        ]:
            text = text[:start] + new + text[end:]
        if _parsed(text) == wanted:
            return text
    except (Invalid, KeyError):
        pass
    return dump_yaml(wanted)  # with YAML's anchors, a value has no one place of its own


def _parsed(text: str) -> dict[str, Any]:
    return parse_documents(text, "rule")[0].convert(dict[str, Any])


def _edits(root: Node, values: Values, pinned: dict[str, Any]) -> Iterator[_Edit]:
    for keys, value in values.items():
        node = root
        for key in ("params", *keys):
            node = _entries(node)[key]
        yield node.start_mark.index, node.end_mark.index, _flow(value)
    for story in _entries(root)["tests"].value if "tests" in _entries(root) else ():
        if own := _entries(params := _entries(story).get("params")):
            yield from (_insert(params, name, value) for name, value in pinned.items() if name not in own)
        else:
            yield _insert(story, "params", pinned)


def _entries(node: Node | None) -> dict[str, Any]:
    return {key.value: value for key, value in node.value} if isinstance(node, MappingNode) else {}


def _insert(mapping: Any, key: str, value: Any) -> _Edit:
    """Before its last entry."""
    mark = mapping.value[-1][0].start_mark
    return (
        mark.index,
        mark.index,
        f"{key}: {_flow(value)}" + (", " if mapping.flow_style else "\n" + " " * mark.column),
    )


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        names = (key if key.isidentifier() else _flow(key) for key in value)
        return (
            "{"
            + ", ".join(f"{name}: {_flow(each)}" for name, each in zip(names, value.values(), strict=True))
            + "}"
        )
    return msgspec.json.encode(value).decode()
