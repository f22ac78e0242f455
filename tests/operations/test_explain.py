"""`hits explain`, on hits that real workers recorded."""

import csv
import io
from datetime import datetime
from decimal import Decimal

import pytest

from tests.support.pipeline import command, create_workspace, invoke, listing, payment, send, sql
from tests.support.stack import fresh_name
from tests.support.writers import EVERY_VALUE, addressed, running, settle, traffic

pytestmark = [pytest.mark.kafka, pytest.mark.slow]

CASH = """
id: test.cash
description: Cash that adds up
features: {cash: {entity: customer, agg: sum, direction: in, window: 24h}}
when: features.cash >= 100.0
"""
FAN_IN = """
id: test.fan_in
scope: counterparty
features: {senders: {entity: counterparty, agg: distinct_counterparties, window: 7d}}
when: features.senders == 3
"""


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with running(tmp_path_factory, "stream", "persist") as stack:
        yield stack


@pytest.fixture
def cash(stack):
    """A hit on Tuesday at 14:35, whose 24 hours start on Monday at 15:00."""
    name = create_workspace(stack, CASH)
    sent = [
        payment(name, "before", occurred_at="2026-03-02T14:50:00Z", amount="1"),
        payment(name, "inside", occurred_at="2026-03-02T15:05:00Z", counterparty={"name": "=1+1\x1b[31m"}),
        payment(name, "out", direction="out"),
        payment(name, "failed", status="failed"),
        payment(name, "someone else", "c-2"),
        payment(name, "hit", amount="95.50"),
        payment(name, "came later", occurred_at="2026-03-03T10:00:00Z"),
    ]
    send(stack, sent)
    settle(stack)
    return name


def ids(explanation: dict, key: str = "transactions") -> list[str]:
    return [transaction["external_id"] for transaction in explanation[key]]


def test_it_lists_the_window_and_the_transactions_that_make_up_the_value(stack, cash):
    hit = listing(stack, "hits", "list", "-w", cash)[0]
    [explained] = listing(stack, "hits", "explain", hit["id"], "-w", cash)
    assert (explained["window_start"], explained["window_end"]) == (
        "2026-03-02T15:00:00Z",
        "2026-03-03T15:00:00Z",
    )
    assert (explained["value"], explained["recount"], explained["reconciled"]) == (105.5, 105.5, True)
    assert ids(explained) == ["inside", "hit"]
    assert listing(stack, "hits", "explain", "hit", "-w", cash) == [explained]

    table = command(stack, "hits", "explain", "hit", "-w", cash)
    assert all(
        text in table for text in ("Cash that adds up", "features.cash >= 100.0", "cash = 105.5", "inside")
    )
    assert "\x1b" not in table
    rows = list(
        csv.DictReader(io.StringIO(command(stack, "hits", "explain", "hit", "-w", cash, "--format", "csv")))
    )
    assert [row["amount"] for row in rows] == ["10.00", "95.50"]
    assert rows[0]["counterparty_name"].startswith("'=")


def test_it_says_when_stored_records_do_not_give_the_value(stack, cash):
    sql(stack, "DELETE FROM records WHERE external_id = 'inside'")
    result = invoke(stack, "hits", "explain", "hit", "-w", cash)
    assert "NOT the value that the rule read" in result.stdout
    assert "read 105.5 for cash, but the stored transactions give 95.5" in result.stderr
    sql(stack, "DELETE FROM records WHERE external_id = 'hit'")
    assert "is not stored" in str(invoke(stack, "hits", "explain", "hit", "-w", cash).exception)
    assert "has no hit" in str(
        invoke(stack, "hits", "explain", "hit", "-w", create_workspace(stack)).exception
    )


@pytest.mark.slow
def test_a_counterpartys_records_are_gathered_from_every_partition(stack):
    name = create_workspace(stack, FAN_IN)
    for number in range(4):
        send(stack, [payment(name, f"t-{number}", f"c-{number}", counterparty={"identifier": "wallet"})])
        settle(stack)
    [explained] = listing(stack, "hits", "explain", "t-2", "-w", name)
    assert (ids(explained), explained["reconciled"]) == (["t-0", "t-1", "t-2"], True)

    # As if the stream had taken t-1's partition first, though Kafka received it after t-2.
    [(received_at,)] = sql(stack, "SELECT received_at FROM records WHERE external_id = 't-2'")
    sql(stack, "UPDATE records SET received_at = %s + interval '1 ms' WHERE external_id = 't-1'", received_at)
    [explained] = listing(stack, "hits", "explain", "t-2", "-w", name)
    assert (explained["reconciled"], ids(explained, "later_transactions")) == (False, ["t-1"])


@pytest.mark.slow
def test_every_kind_of_feature_reconciles_with_the_store(stack, tmp_path):
    name = fresh_name()
    command(stack, "workspace", "create", name, "--currency", "GHS", "--timezone", "Asia/Kolkata")
    (tmp_path / "rule.yaml").write_text(EVERY_VALUE)
    command(stack, "rules", "apply", tmp_path / "rule.yaml", "-w", name, "--deploy")
    send(stack, addressed(name, traffic(seed=9, count=240, customers=3)))
    settle(stack)
    hits = [hit["id"] for hit in listing(stack, "hits", "list", "-w", name)]
    explained = listing(stack, "hits", "explain", *hits[-40:], "-w", name)
    assert [(each["hit"], each["feature"]) for each in explained if not each["reconciled"]] == []
    assert {each["feature"] for each in explained if each["value"]} == {each["feature"] for each in explained}
    for each in explained:
        start, end = (datetime.fromisoformat(each[key]) for key in ("window_start", "window_end"))
        assert all(start <= datetime.fromisoformat(t["occurred_at"]) < end for t in each["transactions"])
        if each["definition"]["agg"] == "sum":
            assert float(sum(Decimal(t["amount"]) for t in each["transactions"])) == each["value"]
