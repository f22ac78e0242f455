"""From a checked tree to a Python expression.

A condition is translated twice. The quick form uses Python's own `and`, `or`, `any`, `/` and `[]`: if it
finishes, its answer is CEL's. If it raises one of QUICK_FAILURES, the exact form decides, in which
`false && error` is false and 1.0 / 0.0 is infinity.
"""

import ast
from dataclasses import replace
from typing import Any

from speculapro.cel import overloads, values
from speculapro.cel.checker import steps_per_item
from speculapro.cel.emit import Namespace, expression
from speculapro.cel.errors import EvaluationError
from speculapro.cel.inputs import MATCH_OF, find_reads
from speculapro.cel.limits import CHARS_PER_STEP
from speculapro.cel.meter import LOOPS, compile_pattern, decide
from speculapro.cel.printer import to_text
from speculapro.cel.tree import Node
from speculapro.cel.types import BOOL, DOUBLE, DYN, NUMBERS, STRING, Type

QUICK_FAILURES = (EvaluationError, KeyError, ZeroDivisionError)
_NESTING_KINDS = ("list", "map", "dyn")
_SIZED_KINDS = ("string", "bytes", *_NESTING_KINDS)
_EXACT_IN_A_DOUBLE = 2**53
_NO_ITEMS: frozenset[str] = frozenset()
_QUICK_LOOPS = {"exists": any, "all": all}


def fold(node: Node) -> Node:
    """Work out once what does not depend on the transaction."""
    node = replace(node, args=tuple(map(fold, node.args)))
    if not node.args or any(arg.kind != "literal" for arg in node.args):
        return node
    args = [arg.value for arg in node.args]
    try:
        if node.kind in ("list", "map"):
            value = args if node.kind == "list" else values.build_map(args)
        elif node.kind in ("call", "method") and overloads.candidates(node.name) and not _grows(node):
            value = overloads.dispatch(node.name, *args)
        else:
            return node
    except EvaluationError:
        return node  # && or || may yet absorb it
    return Node("literal", node.offset, value=value, type=node.type)


def _concatenates(node: Node) -> bool:
    return node.is_call("+") and node.type.kind in _SIZED_KINDS


def _is_metered(node: Node) -> bool:
    return node.kind in ("call", "method") and node.name in overloads.METERED


def _grows(node: Node) -> bool:
    return _concatenates(node) or _is_metered(node)


class Translator:
    def __init__(self, namespace: Namespace, *, quick: bool) -> None:
        self._namespace = namespace
        self._refer = namespace.refer
        self._call = namespace.call
        self._quick = quick
        self._loop_variables: list[tuple[str, ...]] = []
        self.needs_meter = False  # the expression reads `_meter`

    def as_bool(self, node: Node) -> ast.expr:
        code = self.translate(node)
        return code if node.type == BOOL else self._call(values.as_bool, code)

    def translate(self, node: Node) -> ast.expr:
        match node.kind:
            case "literal":
                return self._refer(node.value)
            case "read":
                return expression(node.value.source)
            case "named_list":
                return self._metered("listed", self._container(node))
            case "name":
                depth = max(i for i, names in enumerate(self._loop_variables) if node.name in names)
                names = self._loop_variables[depth]
                return expression(f"_item{depth}" + (f"[{names.index(node.name)}]" if names[1:] else ""))
            case "select":
                return self._index(node.args[0], Node("literal", node.offset, value=node.name, type=STRING))
            case "has":
                return self._has(node.args[0], node.name)
            case "list" | "map":
                items = ast.List([self._operand(arg) for arg in node.args], ast.Load())
                return items if node.kind == "list" else self._call(values.build_map, items)
            case "loop":
                return self._loop(node)
            case "screen":
                return self._screen(node)
        return self._operation(node)

    def _operation(self, node: Node) -> ast.expr:
        first, *rest = node.args
        match node.name:
            case "&&" | "||":
                return self._logic(node)
            case "?:":
                return ast.IfExp(self.as_bool(first), *map(self.translate, rest))
            case "==":
                return self._equal(first, *rest)
            case "!=":
                return expression("not a", a=self._equal(first, *rest))
            case "in":
                return self._membership(first, *rest)
            case "[]":
                return self._index(first, *rest)
            case "dyn":
                return self.translate(first)
            case "type":
                return self._call(Type, self._call(values.kind_of, self.translate(first)))
            case "has":
                return self._call(bool, self._container(first))
            case "size" if first.type != DYN:
                return self._call(len, self._container(first))
            case "matches":
                pattern = self._refer(compile_pattern(rest[0].value))
                return self._metered("matches", self.translate(first), pattern)
        return self._overloaded(node)

    def _screen(self, node: Node) -> ast.expr:
        name, listed, born, *_ = [*map(self.translate, node.args), self._refer("")]
        reads = self._refer(tuple(find_reads(node.args[0])))
        both = expression(node.value, name=name, listed=listed, born=born, reads=reads)
        return expression(f"a[{int(node.name == MATCH_OF)}]", a=both)

    def _overloaded(self, node: Node) -> ast.expr:
        if _is_metered(node):
            self.needs_meter = True
            given = map(self.translate, node.args)
            return self._call(
                overloads.dispatch_metered, expression("_meter"), self._refer(node.name), *given
            )
        args = [self._operand(arg, weigh=_concatenates(node)) for arg in node.args]
        types = [arg.type for arg in node.args]
        if DYN in types:
            return self._call(overloads.dispatch, self._refer(node.name), *args)
        (overload,) = overloads.candidates(node.name, types)
        if node.name in overloads.ORDERINGS and any(_is_small_number(arg.value) for arg in node.args):
            return expression(f"a {overload.name} b", a=args[0], b=args[1])
        if overload.inline and self._quick:
            return expression(overload.inline, **dict(zip("ab", args, strict=False)))
        return self._call(overload.function, *args)

    def _logic(self, node: Node) -> ast.expr:
        operands = [self.as_bool(arg) for arg in node.args]
        if self._quick:
            return ast.BoolOp(ast.Or() if node.name == "||" else ast.And(), operands)
        delayed = ast.List([expression("lambda: a", a=operand) for operand in operands], ast.Load())
        return self._call(decide, self._refer(node.name == "||"), delayed)

    def _equal(self, left: Node, right: Node) -> ast.expr:
        types = (left.type, right.type)
        is_deep = all(type_.kind in _NESTING_KINDS for type_ in types)
        a, b = self._operand(left, weigh=is_deep), self._operand(right, weigh=is_deep)
        if left.type != right.type and DOUBLE in types and all(type_ in NUMBERS for type_ in types):
            return expression("a * 1.0 == b * 1.0", a=a, b=b)
        if is_deep or (DYN in types and STRING not in types):
            return self._call(values.equal, a, b)
        return expression("a == b", a=a, b=b)

    def _membership(self, item: Node, container: Node) -> ast.expr:
        needle = self._operand(item)
        if container.kind == "literal" and _can_be_a_set(item.type, container.value):
            return expression("a in b", a=needle, b=self._refer(frozenset(container.value)))
        is_plain = item.type == STRING and container.type != DYN  # Python's == agrees about strings
        if container.kind == "named_list" or container.type.kind == "map":
            haystack = self._container(container)
        else:
            haystack = self._operand(container, weigh=not is_plain)
        if is_plain:
            return expression("a in b", a=needle, b=haystack)
        return self._call(values.is_in, needle, haystack)

    def _index(self, container: Node, key: Node) -> ast.expr:
        a, b = self.translate(container), self._operand(key)
        if self._quick and container.type.kind == "map" and key.type == STRING:
            return expression("a[b]", a=a, b=b)
        return self._call(values.index, a, b, self._label(container))

    def _has(self, owner: Node, key: str) -> ast.expr:
        if owner.type == DYN:
            return self._call(values.has_key, self.translate(owner), self._refer(key), self._label(owner))
        return expression("a in b", a=self._refer(key), b=self.translate(owner))

    def _label(self, node: Node) -> ast.expr:
        is_path = all(
            part.kind in ("read", "select", "name", "literal") and part.name for part in node.walk()
        )
        return self._refer(to_text(node, resolve_params=False) if is_path else "the value")

    def _loop(self, node: Node) -> ast.expr:
        visit = "items" if len(node.value) == 1 else "pairs"
        items = self._metered(visit, self.translate(node.args[0]), self._refer(steps_per_item(node)))
        item = f"_item{len(self._loop_variables)}"
        self._loop_variables.append(node.value)
        bodies = [self._operand(body) for body in node.args[1:]]
        self._loop_variables.pop()
        if self._quick and node.name in _QUICK_LOOPS and node.args[1].type == BOOL:
            tests = expression(f"(a for {item} in b)", a=bodies[0], b=items)
            return self._call(_QUICK_LOOPS[node.name], tests)
        return self._call(
            LOOPS[node.name], items, *(expression(f"lambda {item}: a", a=body) for body in bodies)
        )

    def _container(self, node: Node) -> ast.expr:
        """For a look-up or a size, where a named list can stay a set."""
        if node.kind != "named_list":
            return self.translate(node)
        lists, name = node.value
        return expression(
            "a.get(b, c)", a=expression(lists.source), b=self._refer(name), c=self._refer(_NO_ITEMS)
        )

    def _operand(self, node: Node, weigh: bool = False) -> ast.expr:
        """A value that may be read from end to end.

        That is paid for in a loop, which could repeat it, and after a function that could have made it long.
        """
        code = self.translate(node)
        if node.type.kind not in _SIZED_KINDS:
            return code
        if not (weigh or self._loop_variables or any(map(_is_metered, node.walk()))):
            return code
        weighed = self._metered("weigh", code)
        if self._quick and node.type == STRING and node.kind in ("read", "name", "literal"):
            return expression(
                f"a if len(a) < {CHARS_PER_STEP} else b", a=code, b=weighed
            )  # short text is free
        return weighed

    def _metered(self, method: str, *args: ast.expr) -> ast.expr:
        self.needs_meter = True
        return ast.Call(expression(f"_meter.{method}"), list(args), [])


def _can_be_a_set(item: Type, constants: Any) -> bool:
    if item == STRING:
        return all(type(constant) is str for constant in constants)
    return item in NUMBERS and all(map(_is_small_number, constants))


def _is_small_number(value: Any) -> bool:
    """Python compares an int with a double exactly, CEL after rounding. Against these the two agree."""
    return type(value) in (int, float) and abs(value) < _EXACT_IN_A_DOUBLE
