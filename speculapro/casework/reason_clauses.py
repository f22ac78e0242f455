"""One test of a condition as a clause. Each function raises Unspeakable or EvaluationError."""

import math
import operator

import msgspec

from speculapro.casework import reason_words as words
from speculapro.casework.reason_terms import Terms, bare, feature_name, is_lookup, is_number
from speculapro.casework.reason_values import is_constant
from speculapro.casework.reason_words import Unspeakable
from speculapro.cel.inputs import path_of
from speculapro.cel.tree import Node

_COMPARISONS = {
    "<": ("under", operator.lt),
    "<=": ("at or under", operator.le),
    ">": ("above", operator.gt),
    ">=": ("at or above", operator.ge),
    "==": ("equal to", operator.eq),
    "!=": ("different from", operator.ne),
}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_HOW_MANY = {"exists": ("none", "some"), "all": ("not all", "all")}
_SEARCHES = {
    "contains": ("did not contain", "contained"),
    "startsWith": ("did not start with", "started with"),
    "endsWith": ("did not end with", "ended with"),
    "matches": ("did not fit the pattern", "fitted the pattern"),
}


class Check(msgspec.Struct, frozen=True):
    """A number against its limit."""

    what: str
    value: str
    comparison: str
    limit: str
    feature: str | None = None  # if `value` is one
    ratio: float | None = None  # of the value to the limit, if both are positive


def sides(node: Node, holds: bool) -> tuple[Node, str, Node] | None:
    """A comparison as it turned out, with what was measured on the left."""
    if not node.is_call(*_COMPARISONS):
        return None
    left, right = map(bare, node.args)
    sign = node.name if holds else _NEGATED[node.name]
    if is_constant(left) or (is_lookup(left) and not is_constant(right)):
        return right, _MIRRORED.get(sign, sign), left
    return left, sign, right


def against_limit(terms: Terms, left: Node, sign: str, right: Node) -> tuple[str, Check]:
    """The words that follow the value, and the check."""
    value, limit = terms.value(left), terms.value(right)
    comparison, test = _COMPARISONS[sign]
    if is_constant(left) or not (is_number(value) and is_number(limit) and test(value, limit)):
        raise Unspeakable
    is_given = is_constant(right) or is_lookup(right)
    shown = words.rounded(terms.workspace, value, limit, exact=is_given)
    if not test(*shown):
        raise Unspeakable
    ratio = value / limit if value > 0 and limit > 0 else math.inf
    check = Check(
        what=terms.name(left),
        value=words.number(terms.workspace, shown[0], terms.unit(left)),
        comparison=comparison,
        limit=words.number(terms.workspace, shown[1], terms.unit(left if is_given else right)),
        feature=feature_name(left),
        ratio=ratio if math.isfinite(ratio) else None,
    )
    if is_lookup(right):
        key = right.args[1]
        where = f"{terms.name(key)}, {terms.shown(terms.value(key))}"
        return f", {comparison} the threshold of {check.limit} for {where}", check
    if not is_given:
        return f", {comparison} {check.limit}, which is {terms.name(right)}", check
    if sign == "==":
        return "", check
    return f", {comparison} {'' if sign == '!=' else 'the threshold of '}{check.limit}", check


def roundness(terms: Terms, left: Node, sign: str, right: Node) -> str | None:
    """The two ways in which a condition says that a number is round."""
    verb = {"==": "was", "!=": "was not"}.get(sign)
    if verb and right.is_call("int") and path_of(left) and path_of(left) == path_of(right.args[0]):
        return f"{terms.name(left)} {verb} a whole number"
    if verb and left.is_call("%") and right.kind == "literal" and right.value == 0:
        return f"{terms.name(left.args[0])} {verb} a multiple of {terms.name(left.args[1])}"
    return None


def statement(terms: Terms, node: Node, holds: bool, with_value: bool) -> str:
    """A feature's `where` has no values to show: it is about many records."""

    def named(item: Node) -> str:
        if not with_value or is_constant(item):
            return terms.name(item)
        return f"{terms.name(item)} ({terms.shown(terms.value(item), terms.unit(item))})"

    was, path = "was" if holds else "was not", path_of(node)
    if compared := sides(node, holds):
        left, sign, right = compared
        if text := roundness(terms, *compared):
            return text
        limit = terms.shown(terms.value(right), terms.unit(left)) if is_constant(right) else named(right)
        if sign == "==" and is_constant(right):
            return f"{terms.name(left)} was {limit}"
        return f"{named(left)} was {'not' if sign == '!=' else _COMPARISONS[sign][0]} {limit}"
    if node.is_call("in"):
        item, container = node.args
        if container.kind == "named_list":
            return f"{named(item)} {was} on the list {words.quoted(container.value[1])}"
        if is_constant(container):
            choices = terms.choices(container, terms.unit(item))
            if len(terms.value(container)) == 1:
                return f"{terms.name(item)} {was} {choices}"
            return f"{named(item)} {was} one of {choices}"
        owner, _, field = path_of(container).partition(".")
        if field == "designations":
            return f"the {owner} {was} designated {named(item)}"
        return f"{named(item)} {was} in {terms.name(container)}"
    if node.kind == "loop" and node.name in _HOW_MANY:
        listed, test = terms.among(node)
        return f"for {_HOW_MANY[node.name][holds]} of {listed}, {test}"
    if node.kind == "has" and path.startswith("customer.hours_since."):
        return f"the customer's record showed {'an' if holds else 'no'} earlier {words.event(node.name)}"
    if node.kind == "has" and path and not is_constant(node):
        return f"{words.field(path)[0]} {was} given"
    if node.is_call("has") and node.args[0].type.kind == "string":
        return f"{terms.name(node.args[0])} {was} given"
    if node.kind in ("method", "call") and node.name in _SEARCHES:
        return f"{named(node.args[0])} {_SEARCHES[node.name][holds]} {named(node.args[1])}"
    if path in words.FLAGS:
        return words.FLAGS[path][holds]
    if path:
        return f"{terms.name(node)} was {terms.shown(holds)}"
    raise Unspeakable
