"""A backtest finds what the stream found."""

from pathlib import Path

import pytest

from tests.support.pipeline import command, create_workspace, drain, listing, payment, send, sql

pytestmark = [pytest.mark.slow, pytest.mark.kafka]

MAPPING = Path(__file__).parents[2] / "config" / "mappings" / "berka.yaml"
BERKA_RULES = """
id: berka.busy_month
scope: account
features:
  payments: {entity: account, agg: count, window: this_month}
  payees: {entity: account, agg: distinct_counterparties, direction: out, window: 90d}
  spread: {entity: customer, agg: stddev, window: 180d}
when: features.payments >= 8 && features.payees >= 2 && customer.age_days > 30.0
---
id: berka.large_again
params: {large: 30000.0}
features:
  large: {entity: customer, agg: count, window: 30d, where: txn.amount > params.large}
when: txn.amount > params.large && features.large >= 3
---
id: berka.new_payee
action: tag
when: counterparty.is_new_for_customer && customer.hours_since_last_txn > 240.0
"""
STORED_RULE = """
id: r
features: {total: {entity: customer, agg: sum, window: 30d}}
when: features.total >= 30.0 && customer.risk_rating == "high" && customer.external_id in lists.watched
"""


def comparable(hits):
    varying = ("evaluated_at", "alert", "id")
    return {(hit["external_id"], hit["rule"]): {k: hit[k] for k in hit if k not in varying} for hit in hits}


def test_on_berka_the_hits_and_alerts_are_the_streams(stack, test_data, backtest):
    source = test_data / "berka" / "trans.asc"
    name = create_workspace(stack, BERKA_RULES, "CZK")
    command(stack, "rules", "install", "all", "-w", name)
    with stack.supervisor(workers=2):
        stack.run("ingest", source, "-w", name, "--mapping", MAPPING)
        drain(stack)
    backtest.write(r_yaml=BERKA_RULES)
    past = backtest.hits(
        source, "--mapping", MAPPING, "--currency", "CZK", "--rules", "r.yaml", "--pack", "all"
    )
    live = listing(stack, "hits", "list", "-w", name)

    assert {hit["subject_type"] for hit in live} == {"customer", "account"}
    assert len({hit["rule"] for hit in live}) >= 6
    assert len(past) == len(live) > 2000
    expected = comparable(live)
    for key, hit in comparable(past).items():
        assert (hit.pop("customer"), hit.pop("update")) == (expected[key]["transaction"]["customer"], 0)
        assert hit.pop("party_name") == ""  # none is imported
        assert hit.pop("transactions") == [{"external_id": hit["external_id"], "direction": hit["direction"]}]
        assert hit == {column: expected[key][column] for column in hit}
    assert len({hit["alert"] for hit in past} - {None}) == len(listing(stack, "alerts", "list", "-w", name))


def test_stored_records_run_with_the_workspaces_setup_and_change_nothing(stack, backtest):
    name = create_workspace(stack, STORED_RULE)
    backtest.write(p_csv="customer_external_id,risk_rating\nama,high\nkofi,high\n")
    command(stack, "parties", "import", "p.csv", "-w", name)
    command(stack, "lists", "add", "watched", "ama", "esi", "-w", name)
    records = [
        payment(name, f"{who}-{day}", who, occurred_at=f"2026-03-0{day}T10:00:00Z", backfill=day < 4)
        for day in range(1, 6)
        for who in ("ama", "kofi", "esi")
    ]
    with stack.supervisor("persist"):
        send(stack, reversed(records))
        drain(stack, "persist")

    def found(*arguments):
        hits = backtest.hits("-w", name, "--env-file", stack.env_file, *arguments)
        return [(hit["external_id"], hit["features"]["total"]) for hit in hits]

    def counts():
        return [sql(stack, f"SELECT count(*) FROM {table}") for table in ("hits", "alerts", "parties")]

    before = counts()
    assert found() == [("ama-3", 30), ("ama-4", 40), ("ama-5", 50)]
    assert found("--since", "2026-03-05") == [("ama-5", 50)]
    backtest.write(r_yaml=STORED_RULE.replace("30.0", "40.0"), w_txt="kofi\n")
    assert found("--rules", "r.yaml", "--list", "watched=w.txt") == [("kofi-4", 40), ("kofi-5", 50)]
    assert backtest.table("-w", name, "--env-file", stack.env_file)[-1] == "r 3 1 0"
    assert counts() == before
