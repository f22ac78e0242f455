"""Names what a rule lacks, when it cannot hit on any records like those that have been seen.

It is never wrong about a blind rule, and may miss one: it judges each field by itself, and no amount.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from typing import Any

from speculapro.cel.api import check
from speculapro.cel.possible import ANYTHING, Never, Possible, possible
from speculapro.cel.tree import Node
from speculapro.records.entities import PARTY_KINDS
from speculapro.records.model import BLOCKED, DIRECTIONS, MONEY_STATUSES, Workspace
from speculapro.rules import variables
from speculapro.rules.definition import Rule, check_when
from speculapro.rules.traits import NO, PARTY_WORDS, YES, Traits

_PAYMENTS = ("in", "out", "internal")
_MOST_NAMED = 5
_NOUNS = {"attributes": "attribute", "designations": "designation"}
_ZERO: dict[str, Any] = {"bool": False, "int": 0, "double": 0.0, "string": "", "list": [], "map": {}}
_SUBJECTS = {
    ("in",): "incoming transaction",
    ("out",): "outgoing transaction",
    ("internal",): "internal transaction",
    ("event",): "account event",
    _PAYMENTS: "transaction",
    DIRECTIONS: "record",
}
_FIELDS = {
    "account": "an account",
    "counterparty": "a counterparty",
    "counterparty_customer": "a counterparty that is a customer",
    "device": "a device",
    "country": "a country",
    "network": "an IP address",
    "location": "a location",
}
# These read as zero on a record without the field. So does every other name under account, counterparty
# and device.
_READ_FROM = {
    "txn.has_account": "account",
    "txn.has_counterparty": "counterparty",
    "txn.has_device": "device",
    **dict.fromkeys(
        ("counterparty.is_customer", "counterparty.customer_external_id"), "counterparty_customer"
    ),
    **dict.fromkeys(("txn.country", "txn.country_is_new", "txn.hours_since_country_first_seen"), "country"),
    **dict.fromkeys(("txn.ip", "txn.ip_is_new", "txn.hours_since_ip_first_seen"), "network"),
    **dict.fromkeys(("txn.km_from_last", "txn.kmh_from_last", "txn.minutes_since_last_location"), "location"),
}


def lacks(rule: Rule, workspace: Workspace, traits: Traits, filled_lists: Collection[str]) -> list[str]:
    """Clauses such as "no transaction has an account". Empty if the rule may hit, or no record was seen."""
    if traits.values(DIRECTIONS, "status") == frozenset():
        return []
    inputs = _Inputs(rule, workspace, traits, filled_lists, ("event",) if rule.events else _PAYMENTS)
    outcome = possible(check_when(rule.written, rule.features).tree, inputs.read)
    found = inputs.without_type(rule.events) if rule.events else inputs.without_status(rule.statuses)
    if rule.schedule and rule.schedule.pattern:
        found = found or inputs.without_payments(rule.schedule.pattern.type)
    if not outcome.can_be(True):
        found += outcome.because or ["its condition is never true"]
    return list(dict.fromkeys(found))


def empty_list(name: str) -> str:
    return f"list {name} is empty"


@dataclass(frozen=True)
class _Inputs:
    """What each name that a condition reads can be, on the records of some directions."""

    rule: Rule
    workspace: Workspace
    traits: Traits
    filled_lists: Collection[str]
    directions: tuple[str, ...] = _PAYMENTS

    def read(self, node: Node) -> Possible:
        if node.kind == "named_list":
            name = node.value[1]
            if name in self.filled_lists:
                return Possible(holds_blank=False)
            return Possible([[]], (empty_list(name),), holds_blank=False)
        owner, _, name = node.name.partition(".")
        field = _READ_FROM.get(node.name, owner)
        if field in _FIELDS and (missing := self._without(field)):
            return _zero(node, missing)
        if owner == "features":
            return _zero(node, missing) if (missing := self._why_empty(name)) else ANYTHING
        if node.name == "customer.hours_since":
            return replace(self, directions=("event",))._field("type", node)
        if node.name == "txn.direction":
            seen = [each for each in self.directions if self._has_records((each,))]
            return Possible(seen, (f"every transaction has direction {_either(seen)}",), never=_no_direction)
        if owner == "txn" and name in ("type", "channel", "attributes"):
            return self._field(name, node)
        return self._detail(owner, name, node) if owner in PARTY_KINDS else ANYTHING

    def without_status(self, statuses: Sequence[str]) -> list[str]:
        if not self._has_records(self.directions):
            return [self._no_records()]
        sought = [*statuses, BLOCKED] if "failed" in statuses else statuses  # a blocked payment has failed
        if any(self.traits.has(self.directions, "status", each) for each in sought):
            return []
        return [self._never("status", statuses)]

    def without_payments(self, types: Sequence[str]) -> list[str]:
        """For a pattern. Without a counterparty, only a transfer's two records show who paid whom."""
        is_two_sided = self._has_records(("in",)) and self._has_records(("out",))
        found = [] if is_two_sided else self._without("counterparty")
        return found + self.without_type(types)

    def without_type(self, types: Sequence[str]) -> list[str]:
        is_seen = not types or any(self.traits.has(self.directions, "type", each) for each in types)
        return [] if is_seen else [self._never("type", types)]

    def without_value(self, text: str) -> list[str]:
        """For `by` or `of`."""
        checked = check(
            text.strip(), variables.for_value(self.workspace, self.rule.params), is_condition=False
        )
        outcome = possible(checked.tree, self.read)
        return list(outcome.because) if outcome.values in ([], [""]) else []

    def _why_empty(self, name: str) -> list[str]:
        feature = self.rule.features[name]
        counted = replace(self, directions=feature.directions)
        needed = feature.kind.pair_of or (feature.entity,)
        of_counterparties = feature.kind.distinct_of == ("counterparty",) and not feature.of
        if (feature.is_distinct and of_counterparties) or (
            feature.by and feature.agg == "distinct_counterparties"
        ):
            needed += ("counterparty",)
        found = [
            clause
            for field in needed
            if field in _FIELDS
            for clause in self._without(field) or counted._without(field)
        ]
        is_of_events = feature.direction == "event"
        if not self._has_records(counted.directions) and not (is_of_events and feature.types):
            return [*found, counted._no_records()]
        if not is_of_events:
            found += counted.without_status([feature.status] if feature.status else MONEY_STATUSES)
        for field, sought in (("type", feature.types), ("channel", feature.channels)):
            if sought and not any(self.traits.has(counted.directions, field, each) for each in sought):
                found.append(counted._never(field, sought))
        written = self.rule.written.features[name]
        for part in written.parts:
            found += self.without_value(part) or counted.without_value(part)
        if written.of:
            found += counted.without_value(written.of)
        if where := written.where:
            checked = check(where.strip(), variables.for_where(self.workspace, self.rule.params))
            if not (matches := possible(checked.tree, counted.read)).can_be(True):
                found += matches.because or [f"the where of {name} is never true"]
        return found

    def _without(self, field: str) -> list[str]:
        if field == "counterparty_customer" and self.workspace.wallets:
            field = "counterparty"  # any of them may be one of our wallets
        if self.traits.has(self.directions, field) or not self._has_records(self.directions):
            return []
        return [f"no {self._subject(field, [YES])} has {_FIELDS[field]}"]

    def _field(self, field: str, node: Node) -> Possible:
        seen = self.traits.values(self.directions, field)
        return _among(node, seen, _SUBJECTS[self.directions], field, partial(self._never, field))

    def _never(self, field: str, sought: Sequence[str]) -> str:
        seen = self.traits.values(self.directions, field) or ()
        return _none_has(self._subject(field, sought), field, sought, seen)

    def _subject(self, field: str, sought: Sequence[str]) -> str:
        """As wide as is true, so that a feature and the condition give one clause."""
        elsewhere = any(self.traits.has(_PAYMENTS, field, each) for each in sought)
        return _SUBJECTS[self.directions] if elsewhere or self.directions == ("event",) else "transaction"

    def _has_records(self, directions: Sequence[str]) -> bool:
        return self.traits.values(directions, "status") != frozenset()

    def _no_records(self) -> str:
        if self.directions in (("in",), ("out",), ("internal",)):
            return _no_direction(self.directions)
        return f"there is no {_SUBJECTS[self.directions]}"

    def _detail(self, kind: str, name: str, node: Node) -> Possible:
        if name not in (*PARTY_WORDS, "designations", "attributes", "is_placeholder"):
            return ANYTHING
        kinds = self._kinds_behind(kind)
        if not self.traits.has(kinds, "imported"):
            subject = kind if self.traits.has(PARTY_KINDS, "imported") else "party"
            missing = (f"no {subject} has imported details",)
            if name != "is_placeholder":
                return _zero(node, missing)
            # Where a record names no such party, it reads as no placeholder.
            return ANYTHING if self.traits.has(self.directions, kind, NO) else Possible([True], missing)
        if name == "is_placeholder":
            return ANYTHING
        seen = self.traits.values(kinds, name)
        if seen is not None and name in PARTY_WORDS:
            seen |= {""}

        def never(sought: Sequence[str]) -> str:
            elsewhere = any(self.traits.has(PARTY_KINDS, name, each) for each in sought)
            return _none_has(kind if elsewhere else "party", name, sought, seen or ())

        return _among(node, seen, kind, name, never)

    def _kinds_behind(self, kind: str) -> Sequence[str]:
        """One party can be read with the details of another that is the same person."""
        if self.workspace.wallets:
            return PARTY_KINDS
        is_ours = kind == "counterparty" and self.traits.has(_PAYMENTS, "counterparty_customer")
        return (kind, "customer") if is_ours else (kind,)


def _zero(node: Node, because: Sequence[str]) -> Possible:
    if node.type.kind not in _ZERO:
        return ANYTHING
    members = frozenset[str]() if node.type.kind in ("list", "map") else None
    return Possible([_ZERO[node.type.kind]], tuple(because), members, never=lambda sought: because[0])


def _among(node: Node, seen: frozenset[str] | None, subject: str, field: str, never: Never) -> Possible:
    """A text that is one of those seen, or a list or map that holds only those."""
    if seen is None:
        return ANYTHING
    but = f" but {_either(named)}" if (named := sorted(seen - {""})) else ""
    because = (f"no {subject} has any {_NOUNS.get(field, field)}{but}",)
    if node.type.kind == "string":
        return Possible(sorted(seen), because, never=never)
    return Possible(None if seen else [_ZERO[node.type.kind]], because, seen, never=never)


def _none_has(subject: str, field: str, sought: Sequence[str], seen: Collection[str]) -> str:
    near = [name for each in sought[:_MOST_NAMED] for name in get_close_matches(each, seen, n=1, cutoff=0.8)]
    hint = f" (some have {near[0]})" if near else ""
    return f"no {subject} has the {_NOUNS.get(field, field)} {_either(sought)}{hint}"


def _no_direction(sought: Sequence[str]) -> str:
    return _none_has("transaction", "direction", sought, ())


def _either(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMED + 1:
        names = [*names[:_MOST_NAMED], f"{len(names) - _MOST_NAMED} others"]
    return " or ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
