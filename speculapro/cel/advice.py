"""What to tell an author: the reason for a refusal, and the change that fixes it."""

from collections.abc import Iterable

from speculapro.cel import overloads
from speculapro.cel.errors import Mistake, nearest
from speculapro.cel.printer import to_text
from speculapro.cel.tree import LOOP_BODIES, Node
from speculapro.cel.types import BOOL, DOUBLE, INT, NULL, NUMBERS, STRING
from speculapro.cel.values import quote

_SPELLINGS = {
    "len": "size(x)",
    "length": "size(x)",
    "float": "double(x)",
    "str": "string(x)",
    "lower": "x.lowerAscii()",
    "upper": "x.upperAscii()",
    "strip": "x.trim()",
    "find": "x.indexOf(part)",
    "slice": "x.substring(start, end)",
    "quote": "strings.quote(x)",
    "not": "!(x)",
    "now": "txn.occurred_at",
    "abs": "x < 0.0 ? -x : x",
    "any": "items.exists(x, ...)",
}
_MAX_NAMES_SHOWN = 12


def shown(node: Node) -> str:
    text = to_text(node, resolve_params=False)
    return text if len(text) <= 60 else "..."


def unknown_name(node: Node, known: Iterable[str]) -> Mistake:
    names = list(known)
    if close := nearest(node.name, [*names, "true", "false", "null"]):
        remedy = f"did you mean {close}?"
    else:
        remedy = f'start from one of {", ".join(names)}, or put text in quotes: "{node.name[:40]}"'
    return Mistake(node.offset, f"unknown name {quote(node.name)}; {remedy}")


def unknown_field(node: Node, owner: str, known: Iterable[str], remedy: str = "") -> Mistake:
    names = list(known)
    if close := nearest(node.name, names):
        remedy = f"did you mean {close}?" + (f" If not, {remedy}" if remedy else "")
    elif not remedy:
        more = " and more" if len(names) > _MAX_NAMES_SHOWN else ""
        remedy = f"it has {', '.join(names[:_MAX_NAMES_SHOWN]) or 'nothing'}{more}"
    return Mistake(node.offset, f"{owner} has no {quote(node.name)}; {remedy}")


def unknown_function(node: Node) -> Mistake:
    methods = [*overloads.METHODS, *LOOP_BODIES]
    close = nearest(node.name, sorted([*overloads.FUNCTIONS, *methods, "has", "screen"]))
    if node.name in _SPELLINGS:
        remedy = f"write {_SPELLINGS[node.name]}"
    elif close:
        remedy = f"write x.{close}(...)" if close in methods else f"write {close}(x)"
    else:
        remedy = "docs/reference/cel.md lists those that exist"
    return Mistake(
        node.offset,
        f"unknown {'method' if node.kind == 'method' else 'function'} {quote(node.name)}; {remedy}",
    )


def mismatch(node: Node, operands: tuple[Node, ...], problem: str = "") -> Mistake:
    problem = problem or f"{node.name} does not apply to"
    types = " and ".join(str(operand.type) for operand in operands) or "nothing"
    return Mistake(node.offset, f"{problem} {types}; {_remedy(node.name, operands)}")


def _remedy(name: str, operands: tuple[Node, ...]) -> str:
    types = {operand.type for operand in operands}
    if name == "%" and DOUBLE in types:
        return "% takes ints, as in int(txn.amount) % 100"
    if len(operands) == 2 and types == {INT, DOUBLE}:
        return _make_double(next(operand for operand in operands if operand.type == INT))
    if len(operands) == 2 and NULL in types:
        return 'an absent field reads as "", 0 or false, so compare with that, or use has()'
    if len(operands) == 2 and operands[0].type == BOOL and operands[0].is_call(*overloads.ORDERINGS):
        return "comparisons do not chain; write a < b && b < c"
    if len(operands) == 2 and STRING in types and types & set(NUMBERS) and not name.isidentifier():
        return "take the quotes off the number, or convert one side with double() or string()"
    if name == "!":
        return "put the whole comparison in brackets: !(a == b)"
    if name in (*overloads.ORDERINGS, "==", "!=", "in", "?:"):
        is_list = any(operand.type.kind == "list" for operand in operands)
        return "write item in list to look in a list" if is_list else "make both sides the same type"
    takes = ", ".join(f"({', '.join(overload.kinds)})" for overload in overloads.candidates(name))
    return f"it takes {takes}" if takes else "it takes one value"


def _make_double(whole: Node) -> str:
    if whole.kind != "literal":
        return f"write double({shown(whole)})"
    if whole.name:
        return f"give {whole.name} as {whole.value}.0, or write double({whole.name})"
    return f"write {whole.value}.0"


def not_bool(node: Node) -> Mistake:
    example = {"double": "> 0.0", "int": "> 0", "string": '!= ""', "list": "!= []"}.get(
        node.type.kind, "== ..."
    )
    return Mistake(
        node.offset, f"this must be true or false, but is {node.type}; compare it: {shown(node)} {example}"
    )


def refuse_impossible(field: Node, other: Node) -> None:
    """A comparison that can never be true would leave a rule blind without a sign."""
    if field.kind != "read":
        return
    variable = field.value
    for literal in other.args if other.kind == "list" else (other,):
        if literal.kind != "literal":
            continue
        for text in literal.value if isinstance(literal.value, list) else [literal.value]:
            if not isinstance(text, str):
                continue
            cased = {"": text, "lower": text.lower(), "upper": text.upper()}[variable.case]
            if variable.choices and text not in variable.choices:
                remedy = f"it is one of {', '.join(variable.choices)}"
            elif cased != text:
                remedy = f"it is in {variable.case} case, so write {quote(cased)}"
            else:
                continue
            raise Mistake(literal.offset, f"{field.name} is never {quote(text)}; {remedy}")
