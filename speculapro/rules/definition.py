"""A rule whose keys, features and condition have been checked."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any
from uuid import UUID

import msgspec

from speculapro.base.errors import Invalid
from speculapro.cel.api import Checked, check, compile_function, compile_inputs
from speculapro.cel.errors import CelError, EvaluationError
from speculapro.features.definitions import Feature, FeatureError, Where, define
from speculapro.records.model import STATUSES, Record, Workspace
from speculapro.rules import variables
from speculapro.rules.schema import WrittenFeature, WrittenRule
from speculapro.rules.story import Story

RULE_FORMAT = 1  # of `Rule.document`; a worker refuses a newer one
MAX_NAMES = 64
MAX_SCORE = 1_000_000
MAX_DESCRIPTION = 2_000
_ID = re.compile(r"[a-z][a-z0-9_.-]{0,99}")
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
# Types are the same in every workspace, so any will do for checking.
_ANY_WORKSPACE = Workspace(id=UUID(int=0), name="", currency="USD", exponent=2)


class InvalidRule(Invalid):
    """`keys` lead to the value to change. In a condition, `up_to` is its text as far as the fault."""

    def __init__(self, keys: tuple[str, ...], reason: str, up_to: str = "") -> None:
        super().__init__(reason)
        self.keys = keys
        self.up_to = up_to


class Rule(msgspec.Struct, frozen=True, kw_only=True):
    """Build one with `from_document` or `build`."""

    id: str
    description: str
    scope: str
    severity: str
    action: str
    score: int
    realtime: bool
    on_error: str  # skip or fallback
    statuses: tuple[str, ...]
    params: dict[str, Any]
    set_by_law: tuple[str, ...]  # the params that tuning must never move
    features: dict[str, Feature]  # to describe; use `features_in` to tally or match records
    when: str
    lists: frozenset[str]  # those that the condition reads
    written: WrittenRule
    tests: tuple[Story, ...] = ()
    source: str = ""  # as written, with comments and stories, if it was read from YAML

    @property
    def document(self) -> dict[str, Any]:
        document: dict[str, Any] = msgspec.json.decode(self.canonical)
        return document

    @property
    def canonical(self) -> str:
        """The document as text. Compare this: to Python, the parameters 5 and 5.0 are equal."""
        return msgspec.json.encode(self.written, order="deterministic").decode()

    def features_in(self, workspace: Workspace) -> dict[str, Feature]:
        """A `where` needs the workspace's currency and time zone."""
        return {
            name: _feature(name, self.written.features[name], self.params, workspace)
            if feature.where
            else feature
            for name, feature in self.features.items()
        }

    def with_params(self, params: Mapping[str, Any]) -> "Rule":
        return build(msgspec.structs.replace(self.written, params=self.params | dict(params)))


class RunningRule(msgspec.Struct, frozen=True):
    rule: Rule
    version: int
    shadow: bool = False


@lru_cache(maxsize=256)  # workspaces that install a pack hold the same texts
def from_stored(canonical: str) -> Rule:
    """Raises InvalidRule and nothing else. What it returns has been compiled once, so a worker can run it."""
    try:
        rule = from_document(msgspec.json.decode(canonical))
        checked = check_when(rule.written, rule.features_in(_ANY_WORKSPACE))
        compile_function(checked)
        compile_inputs(checked)
    except InvalidRule:
        raise
    except Exception as error:  # whatever is wrong with one rule must not stop the others
        raise InvalidRule((), f"it does not compile ({type(error).__name__}: {error})") from error
    return rule


def from_document(document: Mapping[str, Any]) -> Rule:
    try:
        return build(msgspec.convert(document, WrittenRule))
    except msgspec.ValidationError as error:
        raise InvalidRule((), f"rule {document.get('id')} cannot be read by this release: {error}") from None


def build(written: WrittenRule) -> Rule:
    """Raises InvalidRule."""
    _check_keys(written)
    features = {name: _feature(name, given, written.params, None) for name, given in written.features.items()}
    written = msgspec.structs.replace(
        written,
        description=written.description.strip(),
        when=written.when.strip(),
        on_error="fallback" if written.on_error == "fallback" else msgspec.UNSET,
        set_by_law=tuple(sorted(set(written.set_by_law or ()))) or msgspec.UNSET,
        statuses=tuple(status for status in STATUSES if status in written.statuses),
    )
    reads = check_when(written, features).reads
    fields = msgspec.structs.asdict(written)
    fields |= {
        "features": features,
        "on_error": written.on_error or "skip",
        "set_by_law": written.set_by_law or (),
    }
    lists = frozenset(path.split(".")[1] for path in reads if path.startswith("lists."))
    return Rule(**fields, lists=lists, written=written)


def check_when(written: WrittenRule, features: Mapping[str, Feature]) -> Checked:
    positions = {name: (feature, 0) for name, feature in features.items()}
    try:
        return check(written.when, variables.for_when(_ANY_WORKSPACE, written.params, positions))
    except CelError as error:
        raise InvalidRule(("when",), f"when: {error}", _up_to(written.when, error)) from None


def _up_to(condition: str, error: CelError) -> str:
    *before, line = condition.strip().split("\n")[: error.line]
    return "\n".join([*before, line[: error.column]])


def _check_keys(written: WrittenRule) -> None:
    refusals = (
        (
            not _ID.fullmatch(written.id),
            "id",
            "id must be up to 100 lower-case letters, digits, _, - and ., starting with a letter",
        ),
        (
            len(written.description) > MAX_DESCRIPTION,
            "description",
            f"description is over {MAX_DESCRIPTION:,} characters; shorten it",
        ),
        (abs(written.score) > MAX_SCORE, "score", f"score must be from -{MAX_SCORE:,} to {MAX_SCORE:,}"),
        (
            written.action == "block" and not written.realtime,
            "action",
            "only a real-time decision can block a payment; add realtime: true, or use action: alert",
        ),
        (
            written.on_error == "fallback" and not written.realtime,
            "on_error",
            "only a real-time decision has a fall-back; add realtime: true, or leave on_error out",
        ),
        (
            set(written.set_by_law or ()) - written.params.keys(),
            "set_by_law",
            "set_by_law names something that is not under params",
        ),
        (not written.statuses, "statuses", "statuses is empty, so the rule would never run; leave it out"),
        (len(written.params) > MAX_NAMES, "params", f"a rule has at most {MAX_NAMES} params"),
        (len(written.features) > MAX_NAMES, "features", f"a rule has at most {MAX_NAMES} features"),
    )
    for applies, key, reason in refusals:
        if applies:
            raise InvalidRule((key,), reason)
    for name, value in written.params.items():
        _check_param(("params", name), value)
    for key, names in (("params", written.params), ("features", written.features)):
        for name in names:
            if not _NAME.fullmatch(name):
                reason = f"{name!r} cannot be read in a condition; use letters, digits and _, a letter first"
                raise InvalidRule((key, name), reason)


def _check_param(keys: tuple[str, ...], value: Any) -> None:
    if value is None:
        remedy = "write numbers without commas" if keys[-1][:1].isdigit() else "give it one"
        raise InvalidRule(keys, f"parameter {keys[-1]!r} has no value; {remedy}")
    if isinstance(value, int | float) and abs(value) > 10**15:
        raise InvalidRule(keys, f"parameter {keys[-1]!r} is over 10^15; put it in quotes if it is text")
    if isinstance(value, dict):
        for key, inner in value.items():
            _check_param((*keys, key), inner)
    if isinstance(value, list):
        for inner in value:
            _check_param(keys, inner)
        if len({isinstance(inner, str) for inner in value}) > 1:
            remedy = "put quotes around each item that is text, and write numbers without commas"
            raise InvalidRule(keys, f"parameter {keys[-1]!r} mixes text with other values; {remedy}")


def _feature(
    name: str, written: WrittenFeature, params: Mapping[str, Any], workspace: Workspace | None
) -> Feature:
    try:
        keys = msgspec.structs.asdict(written)
        if written.where is not None:
            keys["where"] = _where(written.where, params, workspace)
        return define(**keys)
    except CelError as error:
        up_to = _up_to(written.where or "", error)
        raise InvalidRule(("features", name, "where"), f"feature {name}: where: {error}", up_to) from None
    except FeatureError as error:
        raise InvalidRule(("features", name, error.key), f"feature {name}: {error}") from None


def _where(text: str, params: Mapping[str, Any], workspace: Workspace | None) -> Where:
    checked = check(text.strip(), variables.for_where(workspace or _ANY_WORKSPACE, params))
    return Where(checked.canonical, _false_on_error(compile_function(checked)) if workspace else _unbound)


def _false_on_error(condition: Callable[[Record], bool]) -> Callable[[Record], bool]:
    def matches(record: Record) -> bool:
        try:
            return condition(record)
        except EvaluationError:
            return False

    return matches


def _unbound(record: Record) -> bool:
    raise RuntimeError("a where condition needs a workspace: use Rule.features_in")
