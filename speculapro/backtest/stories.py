"""Runs the stories in rule files through the real feature store and evaluator."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import msgspec

from speculapro.backtest.private_store import private_store, tally
from speculapro.engine.evaluator import Evaluator, Outcome
from speculapro.engine.pipeline import Facts, Sources, evaluate
from speculapro.engine.setup import Setup
from speculapro.features.plan import Plan
from speculapro.features.readings import Reading
from speculapro.features.store import FeatureStore
from speculapro.names.watchlist import watchlist_of
from speculapro.records.hit import Value
from speculapro.records.model import Record
from speculapro.records.party import Parties
from speculapro.rules.definition import Rule, RunningRule
from speculapro.rules.story import Step, Story
from speculapro.workspace.parties.book import PartyBook


class StoryResult(msgspec.Struct, frozen=True):
    rule: str
    story: str
    failures: list[str]  # one line each, starting with the file and line; none if it passed


async def run_stories(rules: Sequence[Rule]) -> list[StoryResult]:
    if not any(rule.tests for rule in rules):
        return []
    async with private_store() as store:
        return [
            StoryResult(rule.id, story.name, await _run(store, rule, story))
            for rule in rules
            for story in rule.tests
        ]


@dataclass
class _StorySources(Sources):
    store: FeatureStore
    story: Story
    failures: dict[str, str] = field(default_factory=dict)  # the first of each line, which may be repeated

    async def look_up_parties(self, records: Sequence[Record]) -> Parties:
        parties = PartyBook(self.story.workspace).look_up(records)
        for kind, by_reference in parties.items():
            for ref, met in by_reference.items():
                if told := self.story.told_of(kind, ref):
                    by_reference[ref] = msgspec.structs.replace(told, customer_since=met.customer_since)
        return parties

    async def add_to_tallies(self, plan: Plan, records: Sequence[Record]) -> None:
        self._readings = await tally(self.store, plan, records, self.look_up_parties)

    async def read_tallies(self) -> list[Reading | None]:
        return self._readings

    async def run_rules(self, evaluator: Evaluator, facts: Facts) -> Outcome:
        """One step at a time, so that an error is put down to its line."""
        whole = Outcome([], [])
        for number, (step, reading) in enumerate(zip(self.story.steps, facts.readings, strict=True), start=1):
            whole.extend(outcome := evaluator.evaluate([step.record], [reading], facts.parties))
            if problems := "; ".join(_problems(evaluator, step, reading, outcome)):
                self.failures.setdefault(step.place, f"{step.place}: record {number} {problems}")
        return whole


async def _run(store: FeatureStore, rule: Rule, story: Story) -> list[str]:
    rule = rule.with_params(story.params) if story.params else rule
    watchlists = {name: watchlist_of(name, story.watchlists.get(name, ())) for name in rule.watchlists}
    setup = Setup(story.workspace, [RunningRule(rule, 1)], story.lists, watchlists=watchlists)
    if rule.schedule:
        from speculapro.backtest.scheduled_stories import failures_of  # DuckDB starts slowly

        return failures_of(setup, story)
    evaluator = Evaluator(setup)
    sources = _StorySources(store, story)
    finish = await evaluate(evaluator, [step.record for step in story.steps], sources)
    await finish()
    return list(sources.failures.values())


def _problems(evaluator: Evaluator, step: Step, reading: Reading | None, outcome: Outcome) -> Iterator[str]:
    if reading is None:
        if step.hit or step.features:
            yield "runs no rules: it is an event, history or a duplicate"
        return
    values = evaluator.features(0, reading)
    if outcome.errors:
        yield f"made the rule fail: {outcome.errors[0].message}"
    elif bool(outcome.hits) != step.hit:
        read = ", ".join(f"{name} = {value}" for name, value in values.items())
        verdict = "should hit and did not" if step.hit else "hit and should not"
        yield f"{verdict} ({read})" if read else verdict
    for name, expected in step.features.items():
        if not _is_close(values[name], expected):
            wanted = expected if isinstance(expected, list) else f"{expected:.15g}"
            yield f"read {name} = {values[name]}, not {wanted}"


def _is_close(value: Value, expected: Value) -> bool:
    if isinstance(value, list) or isinstance(expected, list):
        return value == expected
    return math.isclose(value, expected, rel_tol=1e-12, abs_tol=1e-6)
