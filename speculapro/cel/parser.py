"""From text, through celpy's parse tree, to our own smaller tree."""

import re
from functools import lru_cache
from typing import Any

from speculapro.cel.errors import Mistake
from speculapro.cel.limits import MAX_CHARS, MAX_DEPTH
from speculapro.cel.literals import KEYWORDS, mask, read_number, read_string
from speculapro.cel.tree import LOOP_BODIES, Kind, Node

_OPERATORS = {
    "relation_lt": "<",
    "relation_le": "<=",
    "relation_gt": ">",
    "relation_ge": ">=",
    "relation_eq": "==",
    "relation_ne": "!=",
    "relation_in": "in",
    "addition_add": "+",
    "addition_sub": "-",
    "multiplication_mul": "*",
    "multiplication_div": "/",
    "multiplication_mod": "%",
}
_BINARY_RULES = {"relation", "addition", "multiplication"}
_LOGIC_RULES = {"conditionalor": "||", "conditionaland": "&&"}
_WRAPPERS = {"expr", "unary", "member", "primary", "paren_expr", *_BINARY_RULES, *_LOGIC_RULES}
# What people write when they know SQL or Python, or paste from a word processor.
_REMEDIES = {
    "and": "write &&",
    "&": "write &&",
    "or": "write ||",
    "|": "write ||",
    "not": "write !(...), as in !(a in b)",
    "=": "write == to compare",
    "is": "write == to compare",
    "if": "write condition ? a : b",
    "between": "write low <= x && x <= high",
    "like": "use startsWith, endsWith, contains or matches",
    "#": "a comment starts with //",
    **dict.fromkeys("\u2018\u2019\u201c\u201d", "use straight quotes"),
    "\xa0": "replace this no-break space with a plain one",
}


@lru_cache(maxsize=512)  # one condition is checked several times, and parsing is most of the work
def parse(text: str) -> Node:
    if len(text) > MAX_CHARS:
        raise Mistake(MAX_CHARS, f"a condition has at most {MAX_CHARS} characters; move values to a list")
    if surrogate := re.search("[\ud800-\udfff]", text):
        raise Mistake(surrogate.start(), "this is half of a Unicode character; type it again")
    masked = mask(text)
    if not masked.strip():
        raise Mistake(0, "the condition is empty; write one, such as txn.amount > 1000.0")
    return _TreeBuilder(text, masked).read(_parse_with_celpy(text, masked), depth=0)


def _parse_with_celpy(text: str, masked: str) -> Any:
    from celpy.celparser import CELParseError, CELParser  # slow to import

    try:
        return CELParser().parse(masked)
    except CELParseError as error:
        token = getattr(error.__context__, "token", None)
        if token is not None and token.type == "$END":
            reason = "the condition ends too soon; add the missing value or closing bracket"
            raise Mistake(len(masked.rstrip()), reason) from None
        raise _unexpected(text, (error.column or 1) - 1) from None


def _unexpected(text: str, offset: int) -> Mistake:
    found = re.findall(r"\w{1,30}|.", text[offset:], re.DOTALL)[0]
    if negation := re.search(r"\bnot\s+$", text[:offset], re.IGNORECASE):
        offset, found = negation.start(), "not"
    remedy = _REMEDIES.get(found.lower(), "look for a missing operator, value or bracket before it")
    if found == "," and text[offset + 1 : offset + 4].isdigit():
        remedy = "write numbers without separators"
    return Mistake(offset, f"unexpected {found!r}; {remedy}")


def _unwrap(tree: Any) -> Any:
    while tree.data in _WRAPPERS and len(tree.children) == 1:
        tree = tree.children[0]
    return tree


class _TreeBuilder:
    def __init__(self, text: str, masked: str) -> None:
        self._text = text
        self._masked = masked

    def read(self, tree: Any, depth: int) -> Node:
        tree = _unwrap(tree)
        rule, children, start = tree.data, tree.children, tree.meta.start_pos
        if depth > MAX_DEPTH:
            raise Mistake(start, f"the condition nests over {MAX_DEPTH} deep; split it into several rules")

        def node(kind: Kind, offset: int, name: str, parts: list[Any]) -> Node:
            return Node(kind, offset, name, tuple(self.read(part, depth + 1) for part in parts))

        if rule in _LOGIC_RULES:
            return node("call", start, _LOGIC_RULES[rule], self._chain(tree))
        if rule in _BINARY_RULES:
            left, right = children
            operator = _OPERATORS[left.data]
            return node("call", left.meta.end_pos - len(operator), operator, [left.children[0], right])
        match rule:
            case "literal":
                return self._literal(children[0])
            case "ident" | "dot_ident":
                return self._name(children[0])
            case "expr":
                return node("call", self._after(children[0], "?"), "?:", children)
            case "unary":
                return node("call", start, "!" if children[0].data == "unary_not" else "-", children[1:])
            case "member_index":
                return node("call", self._after(children[0], "["), "[]", children)
            case "member_dot":
                return node("select", children[1].start_pos, self._word(children[1]), children[:1])
            case "member_dot_arg":
                parts = [children[0], *_items(children[2:])]
                return _as_method(node("method", children[1].start_pos, self._word(children[1]), parts))
            case "ident_arg" | "dot_ident_arg":
                return _as_has(node("call", start, self._word(children[0]), _items(children[1:])))
            case "list_lit":
                return node("list", start, "", _items(children))
            case "map_lit":
                return node("map", start, "", _items(children))
        raise Mistake(start, 'conditions cannot build messages; for a map, write {"key": value}')

    def _chain(self, tree: Any) -> list[Any]:
        """The operands of a && b && c, which celpy nests to the left."""
        rule, operands = tree.data, []
        while tree.data == rule and len(tree.children) == 2:
            tree, right = tree.children
            operands.append(right)
        return [tree, *reversed(operands)]

    def _after(self, tree: Any, symbol: str) -> int:
        return self._masked.index(symbol, tree.meta.end_pos)

    def _original(self, token: Any) -> str:
        return self._text[token.start_pos : token.end_pos]

    def _word(self, token: Any) -> str:
        word = self._original(token)
        if "`" in word and not re.fullmatch("`[^`]+`", word):
            raise _unexpected(self._text, token.start_pos + word.index("`"))
        return word.strip("`")

    def _name(self, token: Any) -> Node:
        word = self._original(token)
        if "`" in word:
            raise Mistake(token.start_pos, "backticks quote a field after a dot; put a string in quotes")
        if word in KEYWORDS:
            return Node("literal", token.start_pos, value=KEYWORDS[word])
        return Node("name", token.start_pos, word)

    def _literal(self, token: Any) -> Node:
        text, offset = self._original(token), token.start_pos
        if token.type in ("INT_LIT", "UINT_LIT", "FLOAT_LIT"):
            return Node("literal", offset, value=read_number(token.type, text, offset))
        if token.type != "STRING_LIT":  # two strings with nothing between them
            raise _unexpected(self._text, offset)
        return Node("literal", offset, value=read_string(text, offset))


def _items(optional_list: list[Any]) -> list[Any]:
    return list(optional_list[0].children) if optional_list else []


def _as_has(call: Node) -> Node:
    if call.name != "has":
        return call
    if len(call.args) != 1 or call.args[0].kind != "select":
        raise Mistake(
            call.offset, 'has takes a field; write has(txn.attributes.key) or "key" in txn.attributes'
        )
    field = call.args[0]
    return Node("has", field.offset, field.name, field.args)


def _as_method(method: Node) -> Node:
    owner, *args = method.args
    if (owner.kind, owner.name, method.name) == ("name", "strings", "quote"):
        return Node("call", owner.offset, "strings.quote", tuple(args))
    return _as_loop(method) if method.name in LOOP_BODIES else method


def _as_loop(method: Node) -> Node:
    items, *args = method.args
    forms = LOOP_BODIES[method.name]
    for count, bodies in forms.items():
        if len(args) - count in bodies and all(arg.kind == "name" for arg in args[:count]):
            names = tuple(arg.name for arg in args[:count])
            if len(set(names)) < count:
                raise Mistake(args[1].offset, f"both variables are called {names[0]}; rename one")
            name = "exists_one" if method.name == "existsOne" else method.name
            return Node("loop", method.offset, name, (items, *args[count:]), value=names)
    takes, example = ("a name", "x, x > 0") if 1 in forms else ("two names", "key, value, ...")
    raise Mistake(
        method.offset, f"{method.name} takes {takes} and an expression, as in {method.name}({example})"
    )
