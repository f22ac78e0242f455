"""The CEL maintainers' own cases, from cel-spec's tests/simple/testdata."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from speculapro.cel import compiler
from speculapro.cel.api import Checked, check, compile_function
from speculapro.cel.checker import check_tree
from speculapro.cel.declarations import Declarations, Variable
from speculapro.cel.errors import CelError, EvaluationError
from speculapro.cel.parser import parse
from speculapro.cel.tree import Node
from speculapro.cel.types import DYN, NULL, Type, list_of, map_of
from speculapro.cel.values import Uint, build_map
from tests.cel import textproto
from tests.cel.support import typed

MESSAGES = "Need protobuf messages"
UNDECLARED = "Use an undeclared name or function with the checker off"
EXTENSIONS = ("macros2/", "string_ext/")
SCALARS = {
    "int64_value": int,
    "uint64_value": Uint,
    "double_value": float,
    "string_value": bytes.decode,
    "bytes_value": bytes,
    "bool_value": lambda word: word == "true",
    "null_value": lambda _: None,
    "type_value": lambda name: Type(name.decode()),
}


@pytest.fixture(scope="module")
def cases(test_data):
    return [
        (f"{path.stem}/{section['name'][0].decode()}/{case['name'][0].decode()}", case)
        for path in sorted((test_data / "cel-spec").glob("*.textproto"))
        for section in textproto.parse(path.read_text())["section"]
        for case in section.get("test", [])
    ]


def why_not_applicable(case):
    text = case["expr"][0].decode()
    if re.search(r"TestAllTypes|google\.protobuf", text) or "object_value" in str(case):
        return MESSAGES
    if "disable_check" in case and re.search(r"^x\b|^f_unknown|^a\.\w+\(", text) and "bindings" not in case:
        return UNDECLARED
    return None


def value_of(message):
    ((kind, (content,)),) = message.items()
    if kind == "list_value":
        return [value_of(item) for item in content.get("values", [])]
    if kind == "map_value":
        return build_map(
            [value_of(e[part][0]) for e in content.get("entries", []) for part in ("key", "value")]
        )
    return SCALARS[kind](content)


def type_of(message):
    ((kind, (content,)),) = message.items()
    if kind == "list_type":
        return list_of(type_of(content["elem_type"][0]))
    if kind == "map_type":
        return map_of(type_of(content["key_type"][0]), type_of(content["value_type"][0]))
    return NULL if kind == "null" else Type(content.lower().removesuffix("64"))


def hide_types(node):
    """We always check. With every literal made dyn, the checker leaves it all to the compiled code."""
    if node.kind == "literal":
        return Node("call", node.offset, "dyn", (node,))
    return replace(node, args=tuple(map(hide_types, node.args)))


def run(case):
    text, unchecked = case["expr"][0].decode(), "disable_check" in case
    names = {}
    for declared in case.get("type_env", []):
        name = declared["name"][0].decode()
        type_ = DYN if unchecked else type_of(declared["ident"][0]["type"][0])
        names[name] = Variable(type_, f"bound[{name!r}]")
    declarations = Declarations(("bound",), names)
    bound = {b["key"][0].decode(): value_of(b["value"][0]["value"][0]) for b in case.get("bindings", [])}
    try:
        if unchecked and "eval_error" not in case:
            checked = Checked(check_tree(hide_types(parse(text)), declarations), declarations, False)
        else:
            checked = check(text, declarations, is_condition=False)
    except CelError as error:
        return "error" if "eval_error" in case else str(error)
    try:
        return typed(compile_function(checked)(bound))
    except EvaluationError:
        return "error"


@pytest.mark.parametrize("folding", [True, False], ids=["constants folded", "all computed at run time"])
def test_every_applicable_case_passes(cases, folding, monkeypatch):
    if not folding:
        monkeypatch.setattr(compiler, "fold", lambda node: node)
    failures = []
    for name, case in cases:
        if why_not_applicable(case):
            continue
        expected = (
            "error"
            if "eval_error" in case
            else typed(value_of(case["value"][0]) if "value" in case else True)
        )
        if (found := run(case)) != expected:
            failures.append(f"{name}: {case['expr'][0].decode()} gave {found}, not {expected}")
    assert not failures, "\n".join(failures)


def test_the_docs_give_the_true_counts(cases):
    page = (Path(__file__).parents[2] / "docs/reference/cel.md").read_text()
    counts = Counter(
        (name.startswith(EXTENSIONS), why_not_applicable(case) or "Pass") for name, case in cases
    )
    listed = Counter()
    for core, extensions, label in re.findall(r"^\| (\d+) \| (\d+) \| ([\w ]+\w)", page, re.MULTILINE):
        listed[False, label] = int(core)
        listed[True, label] = int(extensions) if counts[True, "Pass"] else 0  # their files may be absent
    assert listed == counts
