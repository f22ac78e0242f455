"""A deployed version that will not load stops nothing else, and is never passed over in silence."""

import json

import psycopg
import pytest

from speculapro.engine.evaluator import Evaluator
from speculapro.features.readings import Reading, Signals
from speculapro.rules import definition
from speculapro.rules.definition import RULE_FORMAT, from_document
from speculapro.workspace.rules import deployment
from tests.support import pipeline
from tests.support.books import payment
from tests.support.stack import eventually

RULES = "id: bad\nwhen: txn.amount > 0.0\n---\nid: good\nwhen: txn.amount > 0.0\n"
BLOCK = {"action": "block", "realtime": True}


def plant(admin_url, workspace_name, slot="active", rule_format=RULE_FORMAT, **keys):
    """Deploy version 2 of `bad`, as another release might have."""
    document = from_document({"id": "bad", "when": "true"}).document | keys
    values = {"name": workspace_name, "format": rule_format, "document": json.dumps(document)}
    with psycopg.connect(admin_url) as conn:
        for statement in (
            "INSERT INTO rule_versions SELECT id, 'bad', 2, %(format)s, %(document)s::json, 'a', '' FROM w",
            "INSERT INTO rule_approvals SELECT id, 'bad', 2, 'b' FROM w",
            f"UPDATE rules SET {slot}_version = 2 FROM w WHERE workspace_id = id AND rule_id = 'bad'",
            "UPDATE workspaces SET setup_revision = setup_revision + 1 WHERE name = %(name)s",
        ):
            conn.execute(f"WITH w AS (SELECT id FROM workspaces WHERE name = %(name)s) {statement}", values)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"rule_format": RULE_FORMAT + 1}, "saved by a later release"),
        ({"moon_phase": "daily"}, "unknown field `moon_phase`"),
        ({"when": "txn.mood > 1"}, "mood"),
        ({"when": "txn.amount > 666.0"}, "does not compile (RecursionError"),
    ],
)
def test_the_other_rules_and_the_commands_go_on(book, monkeypatch, fault, reason):
    def compile_inputs(checked):
        if "666" in checked.canonical:
            raise RecursionError

    monkeypatch.setattr(definition, "compile_inputs", compile_inputs)
    book.deploy(RULES)
    plant(book.admin_url, book.workspace.name, **fault)
    book.evaluate(payment("t-1"), payment("t-2"), payment("t-3", status="failed"))
    bad, good = book.rows("rules", "list")
    assert (bad["errors"], good["hits"]) == (2, 2)
    (line,) = book.run(deployment.load_failures(book.system, book.workspace))
    assert all(reason in text for text in (bad["last_error"], bad["notes"][0], line))
    assert "speculapro rules disable bad" in line

    book.cli("rules", "disable", "good")
    book.cli("rules", "disable", "bad")
    assert book.setup().unloadable == []
    assert "will not load" in book.cli("rules", "enable", "bad").stderr
    assert reason in book.refused("rules", "deploy", "bad", "--version", 2)
    book.cli("rules", "deploy", "bad", "--version", 1)
    assert ([each.version for each in book.setup().rules], book.setup().unloadable) == ([1], [])


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, []),
        (BLOCK, [(False, True)]),
        (BLOCK | {"slot": "shadow"}, [(True, False)]),
        (BLOCK | {"statuses": ["failed"]}, []),
        ({"realtime": True}, [(False, False)]),
        ({"realtime": True, "on_error": "fallback"}, [(False, True)]),
        ({"realtime": {"budget": 5}, "action": ["hold"], "statuses": "all"}, [(False, True)]),
    ],
)
def test_a_decision_falls_back_if_the_version_might_have_blocked(book, keys, expected):
    book.deploy(RULES)
    plant(book.admin_url, book.workspace.name, rule_format=RULE_FORMAT + 1, **keys)
    records, readings = [payment("t-1"), payment("duplicate")], [Reading([], Signals()), None]
    errors = Evaluator(book.setup()).evaluate(records, readings, {}, realtime_only=True).errors
    assert [(error.shadow, error.falls_back) for error in errors] == expected
    assert all(error.count == 1 for error in errors)


@pytest.mark.kafka
@pytest.mark.slow
def test_workers_a_rebuild_and_a_backtest_go_on_and_say_so(stack):
    ailing, healthy = (pipeline.create_workspace(stack, RULES) for _ in range(2))
    plant(stack.all_rows_url, ailing, moon_phase="daily")
    try:
        pipeline.send(stack, [pipeline.payment(name, "t-1") for name in (ailing, healthy)])
        with stack.supervisor() as stream, stack.supervisor("persist"):
            pipeline.drain(stack)
            pipeline.drain(stack, "persist")
            hits = [pipeline.listing(stack, "hits", "list", "-w", name) for name in (ailing, healthy)]
            assert [sorted(hit["rule"] for hit in each) for each in hits] == [["good"], ["bad", "good"]]
            eventually(
                lambda: stream.total("speculapro_rule_errors_total", workspace=ailing, rule="bad") == 1
            )
            pipeline.command(stack, "rebuild", "-w", ailing)
        assert "bad was not run: version 2 will not load" in stack.run("backtest", "-w", ailing).stderr
        pipeline.command(stack, "rules", "disable", "good", "-w", ailing)
        assert "bad version 2 will not load" in stack.run("backtest", "-w", ailing, check=False).stderr
    finally:
        pipeline.command(stack, "rules", "disable", "bad", "-w", ailing)  # or `doctor` fails on this stack
