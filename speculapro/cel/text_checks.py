"""Calls of the string functions that would fail on every transaction, refused while the author is here."""

from speculapro.cel import formatting
from speculapro.cel.errors import EvaluationError, Mistake
from speculapro.cel.tree import Node
from speculapro.cel.types import DYN, INT, STRING
from speculapro.cel.values import kind_of


def refuse_failing(call: Node) -> None:
    """Its arguments have the types of one of the function's overloads."""
    if call.name in ("charAt", "substring", "indexOf", "lastIndexOf"):
        _positions(call)
    elif call.name == "join" and call.args[0].type.parameters not in ((), (STRING,), (DYN,)):
        remedy = "write items.map(x, string(x)).join(...)"
        raise Mistake(call.offset, f"join needs a list of strings, not {call.args[0].type}; {remedy}")
    elif call.name == "format" and call.args[0].kind == "literal":
        try:
            _format(*call.args)
        except EvaluationError as error:
            raise Mistake(call.args[0].offset, str(error)) from None


def _positions(call: Node) -> None:
    known = [arg for arg in call.args if arg.kind == "literal" and arg.type == INT]
    for position in known:
        if position.value < 0:
            remedy = f"to count from the end, write size(text) - {-position.value}"
            raise Mistake(position.offset, f"a position cannot be negative; {remedy}")
    if len(known) == 2 and known[0].value > known[1].value:
        raise Mistake(known[1].offset, "substring ends before it starts; give the end, not a length")


def _format(template: Node, values: Node) -> None:
    letters = formatting.letters(template.value)
    if values.kind == "list":
        kinds = [value.type.kind for value in values.args]
    elif values.kind == "literal":
        kinds = [kind_of(value) for value in values.value]
    else:
        return
    if len(letters) != len(kinds):
        raise EvaluationError(
            f"format needs {len(letters)} in its list, not {len(kinds)}; give one for each %"
        )
    for letter, kind in zip(letters, kinds, strict=True):
        if kind != "dyn":
            formatting.require_kind(letter, kind)
