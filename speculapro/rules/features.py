"""A feature as a rule file spells it, with its `where`, `by` and `of` compiled."""

from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import msgspec

from speculapro.cel.api import Checked, check, compile_function
from speculapro.cel.errors import CelError, EvaluationError, MissingKey
from speculapro.features.definitions import AMOUNT_AGGS, Feature, FeatureError, Where, define
from speculapro.features.expressions import FAILED, Expression
from speculapro.records.model import Record, Workspace
from speculapro.records.party import Parties
from speculapro.rules import variables
from speculapro.rules.schema import InvalidRule, WrittenFeature

_MEASURABLE = ("int", "uint", "double", "string", "dyn", "null_type")


def read_feature(
    name: str, written: WrittenFeature, params: Mapping[str, Any], workspace: Workspace | None
) -> Feature:
    """Without a workspace, it can be described but not tallied. Raises InvalidRule."""

    def checked(key: str, text: str) -> Checked:
        declare = variables.for_where if key == "where" else variables.for_value
        declarations = declare(workspace or variables.ANY_WORKSPACE, params)
        try:
            return check(text.strip(), declarations, is_condition=key == "where")
        except CelError as error:
            reason = f"feature {name}: {key}: {error}"
            raise InvalidRule(("features", name, key), reason, up_to(text, error)) from None

    keys, is_bound = msgspec.structs.asdict(written), workspace is not None
    try:
        if written.where is not None:
            keys["where"] = _where(checked("where", written.where), is_bound)
        keys["by"] = [_expression(checked("by", part), is_bound) for part in written.parts]
        if written.of is not None:
            keys["of"] = _expression(of := checked("of", written.of), is_bound)
            if written.agg in AMOUNT_AGGS and of.tree.type.kind not in _MEASURABLE:
                raise FeatureError("of", f"{written.agg} needs a number, and of gives a {of.tree.type}")
        return define(**keys)
    except FeatureError as error:
        raise InvalidRule(("features", name, error.key), f"feature {name}: {error}") from None


def up_to(condition: str, error: CelError) -> str:
    *before, line = condition.strip().split("\n")[: error.line]
    return "\n".join([*before, line[: error.column]])


def _where(checked: Checked, is_bound: bool) -> Where:
    condition = _compiled(checked, is_bound)

    def matches(record: Record) -> bool:
        try:
            return bool(condition(record))
        except EvaluationError:
            return False

    return Where(checked.canonical, matches)


def _expression(checked: Checked, is_bound: bool) -> Expression:
    function = _compiled(checked, is_bound)

    def value(record: Record, parties: Parties) -> object:
        try:
            return function(record, parties)
        except EvaluationError as error:
            return None if isinstance(error, MissingKey) else FAILED

    kinds = variables.party_kinds(path for path in checked.reads if path != "counterparty.name")
    return Expression(checked.canonical, value, frozenset(kinds), checked.reads)


def _compiled(checked: Checked, is_bound: bool) -> Callable[..., Any]:
    return compile_function(checked) if is_bound else _unbound


def _unbound(*arguments: object) -> NoReturn:
    raise RuntimeError("a feature's expressions need a workspace: use Rule.features_in")
