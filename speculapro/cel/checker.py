"""Resolves a tree's names against the declarations and gives every node its type."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from speculapro.cel import advice, overloads, text_checks, times
from speculapro.cel.constants import Constants, type_of
from speculapro.cel.declarations import Constant, Declaration, Declarations, NamedLists, Object, Variable
from speculapro.cel.errors import EvaluationError, Mistake
from speculapro.cel.limits import MAX_STEPS, TIME_FUNCTION_STEPS
from speculapro.cel.meter import compile_pattern
from speculapro.cel.printer import field_path
from speculapro.cel.tree import TRANSFORMS, Node
from speculapro.cel.types import (
    BOOL,
    DOUBLE,
    DYN,
    INT,
    STRING,
    TYPE,
    UINT,
    Type,
    can_equal,
    join,
    list_of,
    map_of,
)

Scope = Mapping[str, Type]  # the variables of the loops around a node
_TYPE_NAMES = ("bool", "int", "uint", "double", "string", "bytes", "list", "map", "null_type", "type")
_STEPS = dict.fromkeys(("timestamp", "duration", *times.TIMESTAMP_PARTS), TIME_FUNCTION_STEPS)


def check_tree(tree: Node, declarations: Declarations) -> Node:
    checked = _Checker(declarations).check(tree, {})
    if _least_steps(checked) > MAX_STEPS:
        loop = next(node for node in checked.walk() if node.kind == "loop")
        raise Mistake(loop.offset, f"these loops need over {MAX_STEPS} steps; use `in`, or loop over less")
    return checked


def require_bool(node: Node) -> None:
    if node.type not in (BOOL, DYN):
        raise advice.not_bool(node)


def steps_per_item(loop: Node) -> int:
    return sum(_STEPS.get(node.name, 1) for body in loop.args[1:] for node in body.walk())


def _least_steps(node: Node) -> int:
    """What the loops over lists of known length cost if each runs to its end."""
    inner = [_least_steps(arg) for arg in node.args]
    if node.kind != "loop":
        return sum(inner)
    items = node.args[0]
    length = len(items.value) if items.kind == "literal" else len(items.args) if items.kind == "list" else 1
    return inner[0] + length * (steps_per_item(node) + sum(inner[1:]))


class _Checker:
    def __init__(self, declarations: Declarations) -> None:
        self._names = declarations.names
        self._screening = declarations.screening
        self._constants = Constants()
        self._guarded: set[tuple[str, str]] = set()  # keys of parameters that has() has asked about

    def check(self, node: Node, scope: Scope) -> Node:
        node = self._as_field(node, scope)
        if declared := self._declared(node, scope):
            return _bind(node, *declared, self._constants)
        if node.kind == "name":
            return self._name(node, scope)
        if node.kind == "loop":
            return self._loop(node, scope)
        if node.kind == "has" and self._declared(field := replace(node, kind="select"), scope):
            return _has_declared(node, self.check(field, scope))
        if node.is_call("screen"):
            return self._screen(node, scope)
        if node.kind in ("call", "method"):
            _require_known(node)
        node = replace(node, args=tuple(self.check(arg, scope) for arg in node.args))
        if node.kind in ("select", "has"):
            return self._select(node)
        return replace(node, type=_type_from_args(node))

    def _as_field(self, node: Node, scope: Scope) -> Node:
        """lists["high-risk"] is another way to write lists.`high-risk`."""
        if node.is_call("[]") and node.args[1].kind == "literal" and isinstance(node.args[1].value, str):
            owner, key = node.args
            declared = self._declared(owner, scope) if owner.kind == "name" else None
            if declared and isinstance(declared[1], Object | NamedLists):
                return Node("select", key.offset, key.value, (owner,))
        return node

    def _declared(self, node: Node, scope: Scope) -> tuple[str, Declaration] | None:
        """The path and declaration that a name, or a chain of fields after one, stands for."""
        dotted = _dotted(node)
        if not dotted or dotted[0] in scope:
            return None
        if (path := ".".join(dotted)) in self._names:
            return path, self._names[path]
        if node.kind != "select" or not (owner := self._declared(node.args[0], scope)):
            return None
        owner_path, declaration = owner
        if isinstance(declaration, NamedLists):
            return field_path(owner_path, node.name), declaration
        if not isinstance(declaration, Object):
            return None
        if node.name not in declaration.fields:
            raise advice.unknown_field(node, owner_path, declaration.fields, declaration.remedy)
        return field_path(owner_path, node.name), declaration.fields[node.name]

    def _name(self, node: Node, scope: Scope) -> Node:
        if node.name in scope:
            return replace(node, type=scope[node.name])
        if node.name in _TYPE_NAMES:
            return Node("literal", node.offset, value=Type(node.name), type=TYPE)
        for owner, declaration in self._names.items():
            if isinstance(declaration, Object) and node.name in declaration.fields:
                raise Mistake(node.offset, f"unknown name {node.name!r}; write {owner}.{node.name}")
        raise advice.unknown_name(node, [*scope, *self._names])

    def _select(self, node: Node) -> Node:
        owner = node.args[0]
        if owner.type != DYN and not (
            owner.type.kind == "map" and can_equal(owner.type.parameters[0], STRING)
        ):
            remedy = f"write {node.name}(...)" if node.name in overloads.METHODS else f"remove .{node.name}"
            raise Mistake(node.offset, f"{advice.shown(owner)} is {owner.type} and has no fields; {remedy}")
        if node.kind == "has":
            self._guarded.add((owner.name, node.name))
            return replace(node, type=BOOL)
        if owner.kind == "literal":
            if node.name in owner.value:
                value = owner.value[node.name]
                return Node(
                    "literal", node.offset, field_path(owner.name, node.name), (), value, type_of(value)
                )
            if (owner.name, node.name) not in self._guarded:
                raise advice.unknown_field(node, owner.name, map(str, owner.value))
        return replace(node, type=DYN if owner.type == DYN else owner.type.parameters[1])

    def _screen(self, node: Node, scope: Scope) -> Node:
        if not self._screening:
            raise Mistake(node.offset, "screen can only be used in when")
        if scope:
            raise Mistake(
                node.offset, "a hit keeps one match for each screen, so it cannot be used in a loop"
            )
        args = tuple(self.check(arg, scope) for arg in node.args)
        if len(args) not in (2, 3) or any(arg.type not in (STRING, DYN) for arg in args):
            example = 'screen(customer.name, "un", customer.birth_date)'
            raise Mistake(
                node.offset, f"screen takes a name, a list and perhaps a birth date, as in {example}"
            )
        if args[1].kind != "literal" or args[1].type != STRING:
            raise Mistake(args[1].offset, "the list must be a string in quotes or a parameter")
        return Node("screen", node.offset, "screen", args, self._screening, DOUBLE)

    def _loop(self, node: Node, scope: Scope) -> Node:
        items = self.check(node.args[0], scope)
        if items.type.kind not in ("list", "map", "dyn"):
            raise Mistake(node.offset, f"{node.name} loops over a list or a map, not {items.type}")
        types = items.type.parameters or (DYN, DYN)
        if items.type.kind == "list" and len(node.value) == 2:
            types = (INT, *types)
        inner = {**scope, **dict(zip(node.value, types, strict=False))}
        bodies = [self.check(body, inner) for body in node.args[1:]]
        for test in bodies[:-1] if node.name in TRANSFORMS else bodies:
            require_bool(test)
        return replace(node, args=(items, *bodies), type=_loop_type(node.name, types[0], bodies[-1]))


def _loop_type(name: str, first_variable: Type, body: Node) -> Type:
    match name:
        case "filter":
            return list_of(first_variable)
        case "map" | "transformList":
            return list_of(body.type)
        case "transformMap":
            return map_of(first_variable, body.type)
        case "transformMapEntry" if body.type.kind not in ("map", "dyn"):
            raise Mistake(
                body.offset, f"{name} needs a map for each item, not {body.type}; write {{key: value}}"
            )
        case "transformMapEntry":
            return map_of(DYN, DYN) if body.type == DYN else body.type
    return BOOL


def _dotted(node: Node) -> list[str]:
    if node.kind == "name":
        return [node.name]
    owner = _dotted(node.args[0]) if node.kind == "select" else []
    return [*owner, node.name] if owner else []


def _bind(node: Node, path: str, declaration: Declaration, constants: Constants) -> Node:
    offset = min(part.offset for part in node.walk())
    if isinstance(declaration, Variable):
        return Node("read", offset, path, value=declaration, type=declaration.type)
    if isinstance(declaration, Constant):
        try:
            value = constants.copy(declaration.value)
        except EvaluationError as error:
            raise Mistake(offset, f"{path} cannot be used: {error}") from None
        return Node("literal", offset, path, value=value, type=type_of(value))
    if isinstance(declaration, NamedLists) and node.kind == "select":
        if node.args[0].kind != "name":
            raise Mistake(node.offset, "a list has no fields; write a name with a dot as lists['a.b']")
        return Node("named_list", offset, path, value=(declaration, node.name), type=list_of(STRING))
    example = next(iter(declaration.fields), "name") if isinstance(declaration, Object) else "name"
    raise Mistake(offset, f"{path} is not a value; name one of its fields, as in {path}.{example}")


def _has_declared(node: Node, field: Node) -> Node:
    """A declared field is present when it is not its zero value; a parameter always is."""
    if field.kind == "literal" or field.type.kind == "timestamp":
        return Node("literal", node.offset, value=True, type=BOOL)
    return Node("call", node.offset, "has", (field,), type=BOOL)


def _require_known(call: Node) -> None:
    known = overloads.METHODS if call.kind == "method" else overloads.FUNCTIONS
    is_operator = call.kind == "call" and (not call.name.isidentifier() or call.name == "in")
    if call.name not in known and not is_operator:
        raise advice.unknown_function(call)


def _type_from_args(node: Node) -> Type:
    types = [arg.type for arg in node.args]
    if node.kind == "literal":
        return type_of(node.value)
    if node.kind == "list":
        return list_of(join(types))
    if node.kind == "map":
        for key in node.args[::2]:
            if key.type not in (STRING, INT, UINT, BOOL, DYN):
                raise Mistake(key.offset, f"a key cannot be {key.type}; use a string, an int or a bool")
        return map_of(join(types[::2]), join(types[1::2]))
    return _SPECIAL_CALLS.get(node.name, _overloaded)(node)


def _logic(node: Node) -> Type:
    for operand in node.args:
        require_bool(operand)
    return BOOL


def _conditional(node: Node) -> Type:
    test, left, right = node.args
    require_bool(test)
    if left.type.kind != right.type.kind and DYN not in (left.type, right.type):
        raise advice.mismatch(node, (left, right), "the two results differ in type:")
    return join([left.type, right.type])


def _equality(node: Node) -> Type:
    left, right = node.args
    if not can_equal(left.type, right.type):
        raise advice.mismatch(node, node.args)
    advice.refuse_impossible(left, right)
    advice.refuse_impossible(right, left)
    return BOOL


def _membership(node: Node) -> Type:
    item, container = node.args
    if container.type.kind not in ("list", "map", "dyn"):
        remedy = "write text.contains(part)" if container.type == STRING else "write x in [a, b]"
        raise Mistake(node.offset, f"in needs a list or a map on its right, not {container.type}; {remedy}")
    if container.type != DYN and not can_equal(item.type, container.type.parameters[0]):
        raise Mistake(node.offset, f"{item.type} is never in {container.type}; make the item types the same")
    advice.refuse_impossible(item, container)
    return BOOL


def _index(node: Node) -> Type:
    container, key = (arg.type for arg in node.args)
    if container == DYN:
        return DYN
    if container.kind == "list" and key in (INT, DYN):
        return container.parameters[0]
    if container.kind == "map" and can_equal(key, container.parameters[0]):
        return container.parameters[1]
    raise Mistake(node.offset, f"{container} cannot be indexed by {key}; a list takes an int, a map its keys")


def _matches(node: Node) -> Type:
    if len(node.args) != 2 or node.args[0].type not in (STRING, DYN):
        raise Mistake(node.offset, 'matches takes a string and a pattern, as in name.matches("^a+$")')
    if node.args[1].kind != "literal" or node.args[1].type != STRING:
        raise Mistake(node.args[1].offset, "a pattern must be a string in quotes or a parameter")
    _try_now(compile_pattern, node.args[1])
    return BOOL


def _any_one_value(node: Node) -> Type:
    if len(node.args) != 1:
        raise advice.mismatch(node, node.args)
    return TYPE if node.name == "type" else DYN


def _overloaded(node: Node) -> Type:
    types = [arg.type for arg in node.args]
    found = overloads.candidates(node.name, types)
    if not found:
        raise advice.mismatch(node, node.args)
    text_checks.refuse_failing(node)
    if node.name in ("timestamp", "duration"):
        _try_now(found[0].function, node.args[0])
    if node.name in times.TIMESTAMP_PARTS and len(node.args) == 2:
        _try_now(times.find_zone, node.args[1])
    if node.name == "+" and all(type_.kind == "list" for type_ in types):
        return join(types)
    return join(overload.result for overload in found)


def _try_now(function: Callable[[str], object], arg: Node) -> None:
    """A misspelt constant would fail on every transaction, so refuse it while the author is here."""
    if arg.kind == "literal":
        try:
            function(arg.value)
        except EvaluationError as error:
            raise Mistake(arg.offset, str(error)) from None


_SPECIAL_CALLS: dict[str, Callable[[Node], Type]] = {
    "&&": _logic,
    "||": _logic,
    "?:": _conditional,
    "==": _equality,
    "!=": _equality,
    "in": _membership,
    "[]": _index,
    "matches": _matches,
    "dyn": _any_one_value,
    "type": _any_one_value,
}
