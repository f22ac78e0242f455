"""A rule whose keys, features and condition have been checked."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import msgspec

from speculapro.cel.api import Checked, check, compile_function, compile_inputs
from speculapro.cel.errors import CelError
from speculapro.features.definitions import MAX_FILTER_VALUES, Feature
from speculapro.names.entries import is_list_name
from speculapro.records.model import MONEY_STATUSES, STATUSES, Workspace
from speculapro.rules import variables
from speculapro.rules.features import read_feature, up_to
from speculapro.rules.schedule import Schedule, read_schedule
from speculapro.rules.schema import InvalidRule, WrittenRule
from speculapro.rules.story import Story
from speculapro.rules.triggers import triggers

RULE_FORMAT = 1  # of `Rule.document`; a worker refuses a newer one
MAX_NAMES = 64
MAX_SCORE = 1_000_000
MAX_DESCRIPTION = 2_000
_ID = re.compile(r"[a-z][a-z0-9_.-]{0,99}")
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")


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
    events: tuple[str, ...]  # the types of account event that it runs on, in place of transactions
    params: dict[str, Any]
    set_by_law: tuple[str, ...]  # the params that tuning must never move
    features: dict[str, Feature]  # to describe; use `features_in` to tally or match records
    when: str  # empty if it has a schedule
    schedule: Schedule | None
    lists: frozenset[str]  # those that the condition reads
    watchlists: frozenset[str]  # those that it screens against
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

    @property
    def triggers(self) -> frozenset[str]:
        """Of the records that its condition runs on; see `trigger_of`."""
        return frozenset() if self.schedule else triggers(self.statuses, self.events)

    def features_in(self, workspace: Workspace) -> dict[str, Feature]:
        """An expression needs the workspace's currency and time zone."""
        return {
            name: read_feature(name, self.written.features[name], self.params, workspace)
            if feature.where or feature.is_derived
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
        checked = check_when(rule.written, rule.features_in(variables.ANY_WORKSPACE))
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
    schedule = read_schedule(written)
    _check_keys(written)
    features = {
        name: read_feature(name, given, written.params, None) for name, given in written.features.items()
    }
    written = msgspec.structs.replace(
        written,
        description=written.description.strip(),
        when=written.when and written.when.strip(),
        sql=written.sql and written.sql.strip(),
        on_error="fallback" if written.on_error == "fallback" else msgspec.UNSET,
        set_by_law=tuple(sorted(set(written.set_by_law or ()))) or msgspec.UNSET,
        events=_events(written) or msgspec.UNSET,
        statuses=tuple(status for status in STATUSES if status in written.statuses),
    )
    checked = check_when(written, features)
    if bad := [name for name in sorted(checked.watchlists) if not is_list_name(name)]:
        raise InvalidRule(("when",), f"when: no screening list can be called {bad[0][:100]!r}")
    fields = msgspec.structs.asdict(written)
    fields |= {
        "features": features,
        "on_error": written.on_error or "skip",
        "set_by_law": written.set_by_law or (),
        "events": written.events or (),
        "when": written.when or "",
        "schedule": schedule,
    }
    del fields["lookback"], fields["pattern"], fields["sql"]
    lists = frozenset(path.split(".")[1] for path in checked.reads if path.startswith("lists."))
    return Rule(**fields, lists=lists, watchlists=checked.watchlists, written=written)


def check_when(written: WrittenRule, features: Mapping[str, Feature]) -> Checked:
    """A scheduled rule has no condition, and so reads nothing."""
    when = "true" if written.when is msgspec.UNSET else written.when
    positions = {name: (feature, 0) for name, feature in features.items()}
    try:
        return check(
            when, variables.for_when(variables.ANY_WORKSPACE, written.params, positions, bool(written.events))
        )
    except CelError as error:
        raise InvalidRule(("when",), f"when: {error}", up_to(when, error)) from None


def _events(written: WrittenRule) -> tuple[str, ...]:
    given = [written.events] if isinstance(written.events, str) else written.events or ()
    return tuple(sorted({each.strip().lower() for each in given}))


def _check_keys(written: WrittenRule) -> None:
    events, has_events = _events(written), written.events is not msgspec.UNSET
    refusals = (
        (
            has_events and (not 0 < len(events) <= MAX_FILTER_VALUES or "" in events),
            "events",
            f"events must name 1 to {MAX_FILTER_VALUES} types of account event, as in [sim_swap]",
        ),
        (
            has_events and written.schedule,
            "events",
            "a scheduled rule runs on no single record; leave events out",
        ),
        (
            has_events and (written.realtime or written.action == "block"),
            "events",
            "an account event gets no real-time decision; leave out realtime and action: block",
        ),
        (
            has_events and set(written.statuses) != set(MONEY_STATUSES),
            "statuses",
            "account events have no status; leave statuses out",
        ),
        (
            has_events and written.scope == "counterparty",
            "scope",
            "account events have no counterparty; use scope: customer or account",
        ),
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
