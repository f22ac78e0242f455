"""Check a condition once, then compile it to plain functions of the declared arguments."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from speculapro.cel import compiler
from speculapro.cel.checker import check_tree, require_bool
from speculapro.cel.compiler import QUICK_FAILURES, Translator
from speculapro.cel.declarations import Declarations
from speculapro.cel.emit import Namespace, expression, statements
from speculapro.cel.errors import CelError, EvaluationError, Mistake
from speculapro.cel.inputs import Input, bounded, find_inputs, find_reads, path_of, recorded, size_label
from speculapro.cel.meter import Meter
from speculapro.cel.parser import parse
from speculapro.cel.printer import to_text
from speculapro.cel.tree import Node

Outcomes = list[tuple[int, EvaluationError | None]]

_ALONE = """
try:
    return QUICK
except FAILURES:
    pass
return EXACT
"""
_ONE_OF_MANY = """
try:
    if QUICK:
        _outcomes.append(HELD)
except FAILURES:
    SETTLE(_outcomes, POSITION, EXACT_FUNCTION, ARGUMENTS)
"""


@dataclass(frozen=True)
class Checked:
    tree: Node
    declarations: Declarations
    is_condition: bool = True  # false: any value will do

    @property
    def reads(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(find_reads(self.tree)))

    @property
    def lists(self) -> frozenset[str]:
        """The names of the lists that it reads."""
        return frozenset(node.value[1] for node in self.tree.walk() if node.kind == "named_list")

    @property
    def watchlists(self) -> frozenset[str]:
        """The names of the lists that it screens against."""
        return frozenset(node.args[1].value for node in self.tree.walk() if node.kind == "screen")

    def lists_screening(self, path: str) -> set[str]:
        """Those against which it screens that very variable, without a birth date."""
        calls = (node.args for node in self.tree.walk() if node.kind == "screen")
        return {args[1].value for args in calls if len(args) == 2 and path_of(args[0]) == path}

    @property
    def canonical(self) -> str:
        """With parameters resolved: equal texts mean the same."""
        return to_text(self.tree)


def check(text: str, declarations: Declarations, *, is_condition: bool = True) -> Checked:
    """Raises CelError."""
    try:
        tree = check_tree(parse(text), declarations)
        if is_condition:
            require_bool(tree)
    except Mistake as mistake:
        raise CelError(text, mistake.offset, mistake.reason) from None
    return Checked(tree, declarations, is_condition)


def compile_function(checked: Checked) -> Callable[..., Any]:
    """The function raises EvaluationError and nothing else."""
    arguments = checked.declarations.arguments
    namespace = Namespace(checked.declarations.helpers)
    exact = namespace.call(_exact_function(checked), *map(expression, arguments))
    quick = _translate(checked, namespace, quick=True)
    body = statements(_ALONE, QUICK=quick, EXACT=exact, FAILURES=namespace.refer(QUICK_FAILURES))
    return namespace.define(arguments, body)


def compile_together(conditions: Sequence[Checked]) -> Callable[..., Outcomes]:
    """One function for conditions with the same arguments and helpers, which saves a call for each.

    It returns the positions of those that held, with None, and of those that failed, with the error.
    """
    if not conditions:
        return lambda *arguments: []
    arguments = conditions[0].declarations.arguments
    namespace = Namespace({k: v for checked in conditions for k, v in checked.declarations.helpers.items()})
    body = statements("_outcomes = []")
    for position, checked in enumerate(conditions):
        body += statements(
            _ONE_OF_MANY,
            QUICK=_translate(checked, namespace, quick=True),
            HELD=namespace.refer((position, None)),
            FAILURES=namespace.refer(QUICK_FAILURES),
            SETTLE=namespace.refer(_settle),
            POSITION=namespace.refer(position),
            EXACT_FUNCTION=namespace.refer(_exact_function(checked)),
            ARGUMENTS=ast.Tuple([expression(name) for name in arguments], ast.Load()),
        )
    return namespace.define(arguments, body + statements("return _outcomes"))


def compile_inputs(checked: Checked, skip: tuple[str, ...] = ()) -> Callable[..., dict[str, Any]]:
    """A function giving what the condition reads, ready for JSON, but for the names in `skip`."""
    skipped = tuple(f"{name}." for name in skip)
    wanted = {each.label: each for each in find_inputs(checked.tree) if not each.label.startswith(skipped)}
    readers = [(each.stands_in_for, _input_reader(checked, each)) for each in wanted.values()]

    def read_inputs(*arguments: object) -> dict[str, Any]:
        inputs: dict[str, Any] = {}
        for container, read in readers:
            if container and size_label(container) not in inputs:
                continue
            try:
                inputs |= read(*arguments)
            except EvaluationError:
                continue  # a key that this transaction does not have
        return bounded(inputs)

    return read_inputs


def _input_reader(checked: Checked, wanted: Input) -> Callable[..., dict[str, Any]]:
    if wanted.node.kind == "literal":
        constant = recorded(wanted.label, wanted.node.value)
        return lambda *arguments: constant
    read = _exact_function(Checked(wanted.node, checked.declarations, is_condition=False))
    return lambda *arguments: recorded(wanted.label, read(*arguments))


def _settle(
    outcomes: Outcomes, position: int, exact: Callable[..., bool], arguments: tuple[Any, ...]
) -> None:
    try:
        if exact(*arguments):
            outcomes.append((position, None))
    except EvaluationError as error:
        outcomes.append((position, type(error)(*error.args)))  # without the frames that it holds


def _exact_function(checked: Checked) -> Callable[..., Any]:
    namespace = Namespace(checked.declarations.helpers)
    code = _translate(checked, namespace, quick=False)
    return namespace.define(checked.declarations.arguments, [ast.Return(code)])


def _translate(checked: Checked, namespace: Namespace, *, quick: bool) -> ast.expr:
    translator = Translator(namespace, quick=quick)
    tree = compiler.fold(checked.tree)
    code = translator.as_bool(tree) if checked.is_condition else translator.translate(tree)
    if not translator.needs_meter:
        return code
    # Its own function, so that its lambdas do not turn the caller's arguments into slower cells.
    arguments = checked.declarations.arguments
    metered = namespace.define([*arguments, "_meter"], [ast.Return(code)])
    return namespace.call(metered, *map(expression, arguments), namespace.call(Meter))
