"""The rules that ship with the product."""

import asyncio
import re
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

import pytest
from click.testing import CliRunner

from loadtest.benchmarks import rules as benchmark
from speculapro.backtest.stories import run_stories
from speculapro.cel.tree import LOOP_BODIES
from speculapro.engine.evaluator import Evaluator
from speculapro.engine.setup import Setup
from speculapro.features.readings import Reading, Signals
from speculapro.records.model import Record, Workspace
from speculapro.rules.definition import RunningRule
from speculapro.rules.files import load_draft, load_pack, pack_names
from speculapro.workspace.parties.book import PartyBook
from tests.support.commands import run_command


@pytest.fixture(scope="module")
def rules():
    return load_pack("all")


def test_there_are_forty_seven_each_named_for_its_pack(rules):
    assert len(rules) == 47
    assert {rule.id.partition(".")[0] for rule in rules} == set(pack_names()) - {"all"}


def test_each_has_parameters_a_description_a_hit_and_a_near_miss(rules):
    for rule in rules:
        assert rule.description and rule.params, rule.id
        assert {any(step.hit for step in story.steps) for story in rule.tests} == {True, False}, rule.id


def test_each_reads_every_parameter_and_feature_that_it_declares(rules):
    for rule in rules:
        written = rule.written
        text = f"{rule.when} {written.features} {written.pattern} {written.sql}"
        assert set(re.findall(r"(?:params\.|\$)(\w+)", text)) == set(rule.params), rule.id
        assert set(re.findall(r"features\.(\w+)", text)) == set(rule.features), rule.id


@pytest.mark.parametrize("is_scheduled", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_every_story_passes(rules, is_scheduled):
    rules = [rule for rule in rules if bool(rule.schedule) == is_scheduled]
    results = asyncio.run(run_stories(rules))
    assert len(results) == sum(len(rule.tests) for rule in rules)
    assert [failure for result in results for failure in result.failures] == []


def test_none_loops_and_those_that_say_so_share_a_journal(rules):
    """One rule that loops has the stream evaluate every batch in small slices."""
    assert [rule.id for rule in rules if any(f".{name}(" in rule.when for name in LOOP_BODIES)] == []
    journals = {rule.id: {each.journal for each in rule.features.values()} for rule in rules}
    assert journals["scams.sent_by_mistake"] == journals["scams.same_payee"]
    assert journals["agents.commission_farming"] == journals["structuring.agent_deposit_splitting"]


def test_none_fails_on_a_record_with_only_the_required_fields(rules):
    workspace = Workspace(id=uuid4(), name="bare", currency="GHS", exponent=2)
    evaluator = Evaluator(Setup(workspace, [RunningRule(rule, 1) for rule in rules]))
    records = [
        Record(
            external_id="t-1",
            direction=direction,
            type=kind,
            occurred_at=datetime.fromtimestamp(1, UTC),
            occurred_ms=1000,
            received_ms=1000,
            customer="c-1",
            amount_minor=amount_minor,
        )
        for direction in ("in", "out", "internal")
        for kind in ("cash_in", "cash_out", "transfer")
        for amount_minor in (0, 10**15)
    ]
    parties = PartyBook(workspace).look_up(records)
    for tally in (0, 10**9):  # the large one takes each condition past its thresholds
        values = [tally if feature.is_count else float(tally) for feature in evaluator.plan.features]
        outcome = evaluator.evaluate(records, [Reading(values, Signals())] * len(records), parties)
        assert outcome.errors == []
        assert bool(outcome.hits) == bool(tally)


@pytest.mark.slow
def test_celpy_finds_the_same_hits_in_the_benchmark():
    result = CliRunner().invoke(benchmark.main, ["--customers", "31", "--sample", "40", "--list-items", "9"])
    assert result.exit_code == 0, result.output
    assert int(re.search(r"(\d+) hits", result.output)[1]) > 0


def test_the_docs_list_every_rule_with_its_severity_and_action(rules):
    page = (Path(__file__).parents[2] / "docs/reference/packs.md").read_text()
    rows = re.findall(r"^\| `(\w+\.\w+)` \|.*\| ([a-z]+)(?:, (\w+))? \|$", page, re.MULTILINE)
    documented = {(name, severity, action or "alert") for name, severity, action in rows}
    assert documented == {(rule.id, rule.severity, rule.action) for rule in rules}


def test_reporting_thresholds_limits_and_freezes_are_marked_as_set_by_law(rules):
    for rule in rules:
        fixed = {"threshold", "limits"} & set(rule.params)
        assert set(rule.set_by_law) == (set(rule.params) if rule.action == "block" else fixed), rule.id


def test_a_packs_rule_is_shown_without_a_workspace_or_a_database(rules):
    shown = load_draft(run_command("rules", "show", "mules.fan_out").stdout)
    assert shown.tests and shown.canonical in {rule.canonical for rule in rules if rule.id == "mules.fan_out"}
    assert "did you mean mules.fan_out?" in str(run_command("rules", "show", "mule.fan_out").exception)
    assert "give -w" in str(run_command("rules", "show", "mules.fan_out", "--version", "1").exception)
