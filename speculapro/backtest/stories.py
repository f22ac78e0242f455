"""Runs the stories in rule files through the real feature store and evaluator."""

import math
from collections.abc import Iterator, Sequence

import msgspec

from speculapro.backtest.private_store import private_store, tally
from speculapro.engine.evaluator import Evaluator
from speculapro.engine.setup import Setup
from speculapro.features.readings import Reading
from speculapro.features.store import FeatureStore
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


async def _run(store: FeatureStore, rule: Rule, story: Story) -> list[str]:
    rule = rule.with_params(story.params) if story.params else rule
    evaluator = Evaluator(Setup(workspace=story.workspace, rules=[RunningRule(rule, 1)], lists=story.lists))
    readings = await tally(store, evaluator.plan, [step.record for step in story.steps])
    parties = _parties(story)
    failures: dict[str, str] = {}  # the first for each line, which may be repeated many times
    for number, (step, reading) in enumerate(zip(story.steps, readings, strict=True), start=1):
        if problems := "; ".join(_problems(evaluator, step, reading, parties)):
            failures.setdefault(step.place, f"{step.place}: record {number} {problems}")
    return list(failures.values())


def _problems(evaluator: Evaluator, step: Step, reading: Reading | None, parties: Parties) -> Iterator[str]:
    if reading is None:
        if step.hit or step.features:
            yield "runs no rules: it is an event, history or a duplicate"
        return
    values = evaluator.features(0, reading)
    outcome = evaluator.evaluate([step.record], [reading], parties)
    if outcome.errors:
        yield f"made the rule fail: {outcome.errors[0].message}"
    elif bool(outcome.hits) != step.hit:
        read = ", ".join(f"{name} = {value}" for name, value in values.items())
        verdict = "should hit and did not" if step.hit else "hit and should not"
        yield f"{verdict} ({read})" if read else verdict
    for name, expected in step.features.items():
        if not math.isclose(values[name], expected, rel_tol=1e-12, abs_tol=1e-6):
            yield f"read {name} = {values[name]}, not {expected:.15g}"


def _parties(story: Story) -> Parties:
    parties = PartyBook(story.workspace).look_up([step.record for step in story.steps])
    for kind, seen in (
        ("customer", parties.customers),
        ("account", parties.accounts),
        ("counterparty", parties.counterparties),
    ):
        if kind in story.parties:
            seen.update(dict.fromkeys(seen, story.parties[kind]))
    return parties
