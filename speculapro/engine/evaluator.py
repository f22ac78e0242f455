"""Given a workspace's setup, and records with their readings and parties, finds the hits."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec

from speculapro.cel.api import check, compile_inputs, compile_together
from speculapro.cel.errors import EvaluationError, TooManySteps
from speculapro.engine.hits import hit_id
from speculapro.engine.setup import Setup
from speculapro.features.definitions import Feature
from speculapro.features.plan import Plan
from speculapro.features.readings import Reading
from speculapro.records.entities import label_of, subject_of
from speculapro.records.hit import Hit, Value
from speculapro.records.model import Record
from speculapro.records.party import Parties, customer_behind
from speculapro.rules import variables
from speculapro.rules.definition import RunningRule
from speculapro.rules.triggers import trigger_of

_Conditions = Callable[..., list[tuple[int, EvaluationError | None]]]


class RuleError(msgspec.Struct):
    """A rule was skipped for `count` records of a batch. `message` is the first one's reason."""

    rule: str
    version: int
    count: int
    message: str
    shadow: bool = False
    falls_back: bool = False  # a decision cannot be trusted without the rule; `message` then says why


class Outcome(msgspec.Struct):
    hits: list[Hit]  # in the order of the records, then of the rules
    errors: list[RuleError]

    def extend(self, later: "Outcome") -> None:
        self.hits += later.hits
        self.errors += later.errors


class _CompiledRule:
    def __init__(self, running: RunningRule, features: dict[str, Feature], plan: Plan) -> None:
        self.running = running
        self.positions = {name: plan.index(feature) for name, feature in features.items()}
        placed = {name: (feature, self.positions[name]) for name, feature in features.items()}
        rule = running.rule
        declarations = variables.for_when(plan.workspace, rule.params, placed, bool(rule.events))
        self.checked = check(rule.when or "false", declarations)
        self._inputs: Callable[..., dict[str, Any]] | None = None

    def falls_back(self, error: EvaluationError) -> bool:
        rule = self.running.rule
        is_cut_off = rule.action == "block" and isinstance(error, TooManySteps)
        return not self.running.shadow and (is_cut_off or rule.on_error == "fallback")

    def features(self, reading: Reading) -> dict[str, Value]:
        return {name: reading.values[position] for name, position in self.positions.items()}

    def inexact(self, reading: Reading) -> list[str]:
        return [name for name, position in self.positions.items() if position in reading.inexact]

    def inputs(self, *arguments: object) -> dict[str, Any]:
        if self._inputs is None:
            self._inputs = compile_inputs(self.checked, skip=("features",))
        return self._inputs(*arguments)


class Evaluator:
    """Build one per setup: it compiles the rules."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        features = [running.rule.features_in(setup.workspace) for running in setup.rules]
        events = [name for each in setup.rules for name in each.rule.events]
        events += [name for each in setup.unloadable for name in each.events]
        self.plan = Plan(setup.workspace, [each for named in features for each in named.values()], events)
        self._rules = [_CompiledRule(*pair, self.plan) for pair in zip(setup.rules, features, strict=True)]
        self.realtime_party_kinds = variables.party_kinds(
            path for rule in self._rules if rule.running.rule.realtime for path in rule.checked.reads
        )
        if setup.workspace.wallets and any(
            each.rule.realtime and each.rule.scope == "counterparty" for each in setup.rules
        ):
            self.realtime_party_kinds.add("counterparty")  # it may be a customer, who is then the subject
        self.realtime_payee_lists = [
            setup.watchlists[name]
            for rule in self._rules
            if rule.running.rule.realtime
            for name in rule.checked.lists_screening("counterparty.name") & setup.watchlists.keys()
        ]
        self._compiled: dict[tuple[int, ...], tuple[_Conditions, list[_CompiledRule]]] = {}
        self._by_trigger: dict[bool, dict[str, tuple[_Conditions, list[_CompiledRule]]]] = {
            False: {},
            True: {},
        }

    def evaluate(
        self,
        records: Sequence[Record],
        readings: Sequence[Reading | None],
        parties: Parties,
        *,
        realtime_only: bool = False,
    ) -> Outcome:
        """A record without a reading (most events, history or a duplicate) runs no rules."""
        hits: list[Hit] = []
        errors: dict[_CompiledRule, RuleError] = {}
        by_trigger, lists, now = self._by_trigger[realtime_only], self.setup.lists, datetime.now(UTC)
        watchlists = self.setup.watchlists
        for record, reading in zip(records, readings, strict=True):
            if reading is None:
                continue
            trigger = trigger_of(record) if record.direction == "event" else record.status  # spares a call
            conditions, rules = by_trigger.get(trigger) or self._select(trigger, realtime_only)
            for position, error in conditions(
                record, reading.values, reading.signals, parties, lists, watchlists
            ):
                rule = rules[position]
                if error is None:
                    hits.append(self._hit(rule, record, reading, parties, now))
                else:
                    self._count(errors, rule, error, record, now)
        return Outcome(hits, [*errors.values(), *self._unloadable(records, readings, realtime_only, now)])

    def features(self, rule_index: int, reading: Reading) -> dict[str, Value]:
        """The values that one of the setup's rules reads, by its own names."""
        return self._rules[rule_index].features(reading)

    def inexact(self, rule_index: int, reading: Reading) -> list[str]:
        """The names of those that may be off."""
        return self._rules[rule_index].inexact(reading)

    def _select(self, trigger: str, realtime_only: bool) -> tuple[_Conditions, list[_CompiledRule]]:
        """The rules that run on a status or a type of event, as one function. Most statuses share theirs."""
        chosen = tuple(
            index
            for index, running in enumerate(self.setup.rules)
            if trigger in running.rule.triggers and (running.rule.realtime or not realtime_only)
        )
        if chosen not in self._compiled:
            rules = [self._rules[index] for index in chosen]
            conditions = compile_together([rule.checked for rule in rules]) if rules else lambda *_: []
            self._compiled[chosen] = conditions, rules
        self._by_trigger[realtime_only][trigger] = self._compiled[chosen]
        return self._compiled[chosen]

    def _count(
        self,
        errors: dict[_CompiledRule, RuleError],
        compiled: _CompiledRule,
        error: EvaluationError,
        record: Record,
        now: datetime,
    ) -> None:
        running = compiled.running
        if compiled not in errors:
            errors[compiled] = RuleError(running.rule.id, running.version, 0, str(error), running.shadow)
        counted = errors[compiled]
        counted.count += 1
        if not counted.falls_back and compiled.falls_back(error) and self._has_say(record, counted.rule, now):
            counted.falls_back, counted.message = True, str(error)

    def _unloadable(
        self,
        records: Sequence[Record],
        readings: Sequence[Reading | None],
        realtime_only: bool,
        now: datetime,
    ) -> Iterator[RuleError]:
        """A version that will not load fails on every transaction that it would have run on."""
        for each in self.setup.unloadable:
            pairs = zip(records, readings, strict=True)
            missed = [record for record, reading in pairs if reading and each.runs_on(record)]
            if missed and (each.realtime or not realtime_only):
                falls_back = each.falls_back and any(self._has_say(one, each.rule, now) for one in missed)
                message = f"will not load: {each.reason}"
                yield RuleError(each.rule, each.version, len(missed), message, each.shadow, falls_back)

    def _has_say(self, record: Record, rule_id: str, now: datetime) -> bool:
        """A decision does not fall back for want of a rule that a suppression has turned off."""
        suppressions = self.setup.suppressions
        covering = suppressions.covering(record, rule_id, now)
        return covering is None or covering in suppressions.alerts_only

    def _subject(self, scope: str, record: Record, parties: Parties) -> tuple[str, str, str]:
        """Its kind, reference and name. A wallet has one alert, whichever part it plays in a payment."""
        kind, ref = subject_of(scope, record)
        if self.setup.workspace.wallets:
            customer = customer_behind(record, parties) if kind == "counterparty" else record.customer
            if customer:
                return "customer", customer, customer
        return kind, ref, label_of(kind, record)

    def _hit(
        self, compiled: _CompiledRule, record: Record, reading: Reading, parties: Parties, now: datetime
    ) -> Hit:
        setup, running, rule = self.setup, compiled.running, compiled.running.rule
        subject_type, subject, subject_name = self._subject(rule.scope, record, parties)
        wallet = subject if subject_type == "customer" and subject != record.customer else ""
        suppression = setup.suppressions.covering(record, rule.id, now, wallet)
        hit = Hit(
            id=hit_id(setup.workspace.id, record, rule.id, running.version),
            records=[record],
            occurred_at=record.occurred_at,
            rule=rule.id,
            version=running.version,
            severity=rule.severity,
            action=rule.action,
            score=rule.score,
            shadow=running.shadow,
            subject_type=subject_type,
            subject=subject,
            subject_name=subject_name,
            features=compiled.features(reading),
            inputs=compiled.inputs(
                record, reading.values, reading.signals, parties, setup.lists, setup.watchlists
            ),
            suppression=suppression,
            keeps_say=suppression in setup.suppressions.alerts_only,
        )
        if reading.inexact:
            hit.inexact = compiled.inexact(reading)
        return hit
