"""Updates, reversals and blocks, through the API, the topic and files, with every role running."""

import json

import pytest
import redis

from tests.chaos.check import check
from tests.faults import traffic
from tests.support.pipeline import command, invoke, listing, payment, send, sql
from tests.support.writers import PATIENT, Client, addressed, frozen, running, settle

pytestmark = [pytest.mark.slow, pytest.mark.kafka]

LIMIT = """
id: test.limit
action: block
realtime: true
features: {sent: {entity: customer, agg: sum, window: 24h, net: true}}
when: features.sent > 3000.0
---
id: test.values
action: tag
realtime: true
features:
  net: {entity: customer, agg: sum, window: 24h, net: true}
  gross: {entity: customer, agg: sum, window: 24h}
when: features.gross >= features.net
"""
LARGE = "{id: test.large, when: txn.amount >= 50000.0}"
HEADER = "external_id,occurred_at,customer_external_id,direction,type,amount,status\n"


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with running(tmp_path_factory, "stream", "persist", "api", **PATIENT) as stack:
        yield stack


def decided(client, external_id, amount):
    answer = client.decide(payment("", external_id, amount=amount))
    values = next(hit["features"] for hit in answer["hits"] if hit["rule"] == "test.values")
    return answer["decision"], values["net"], values["gross"]


def test_a_blocked_payment_does_not_count_until_it_is_reported_completed(stack):
    client = Client(stack, LIMIT)
    with frozen(stack.roles["stream"].worker_pids()):  # so only the API can have undone it
        assert decided(client, "t-1", "5000") == ("block", 5000, 5000)
        assert decided(client, "t-2", "10") == ("allow", 10, 5010)
    settle(stack)
    assert decided(client, "t-1", "5000")[0] == "block"
    command(stack, "rebuild", "-w", client.name)
    assert decided(client, "t-3", "10") == ("allow", 20, 5020)
    shown = listing(stack, "parties", "transactions", "-w", client.name, "--customer", "c-1")
    assert (shown[0]["status"], shown[0]["first_status"]) == ("blocked", "completed")
    assert client.post("transactions", payment("", "t-1", amount="5000"), 202)["accepted"] == 1
    settle(stack)
    assert client.post("transactions", payment("", "t-1", amount="5000"), 202)["duplicates"] == 1
    assert decided(client, "t-4", "10") == ("block", 5030, 5030)


def test_a_block_is_lifted_though_its_notice_is_not_stored_yet(stack):
    client = Client(stack, LIMIT)
    client.post("transactions", payment("", "t-1", amount="5000"), 202)
    settle(stack)
    with frozen(stack.roles["persist"].worker_pids()):
        assert decided(client, "t-1", "5000")[0] == "block"
        client.post("transactions", payment("", "t-1", amount="5000"), 202)
    settle(stack)
    assert decided(client, "t-2", "10") == ("block", 5010, 5010)


def test_an_old_reversed_payment_that_is_sent_again_counts_once(stack):
    client, first = Client(stack, LIMIT), payment("", "t-1", amount="2000")
    client.post("transactions", first, 202)
    settle(stack)
    aging = "UPDATE record_ids SET received_ms = 1 FROM workspaces w WHERE w.id = workspace_id AND name = %s"
    [(workspace,)] = sql(stack, f"{aging} RETURNING w.id", client.name)
    with redis.Redis.from_url(stack.settings.redis.url) as tallies:
        tallies.delete(*tallies.keys(f"sp1:{workspace.hex}:*:done?"))
    client.post("transactions", payment("", "r-1", amount="2000", status="reversal", reverses="t-1"), 202)
    settle(stack)
    assert client.post("transactions", first, 202)["duplicates"] == 1
    settle(stack)
    assert decided(client, "t-2", "10") == ("allow", 10, 2010)


def test_a_payment_whose_month_was_dropped_takes_no_more_updates(stack):
    client = Client(stack)

    def said(status, minute):
        return payment(client.name, "t-1", status=status, occurred_at=f"2011-01-05T10:0{minute}:00Z")

    send(stack, [said("pending", 0), said("completed", 1)])
    settle(stack)
    sql(stack, "DROP TABLE records_2011_01")
    assert client.post("transactions", said("failed", 2), 202)["duplicates"] == 1
    send(stack, [said("failed", 2), payment(client.name, "t-2")])
    settle(stack)
    shown = listing(stack, "parties", "transactions", "-w", client.name, "--customer", "c-1")
    assert [each["external_id"] for each in shown] == ["t-2"]


def test_a_reversal_under_the_payments_own_id_shows_beside_it(stack):
    name = Client(stack).name
    send(stack, [payment(name, "t-1", amount="300"), payment(name, "t-1", amount="50", status="reversal")])
    settle(stack)
    [shown] = listing(stack, "parties", "transactions", "-w", name, "--customer", "c-1")
    assert (shown["status"], shown["amount"], shown["reversed"]) == ("completed", "300.00", "50.00")
    activity = listing(stack, "parties", "show", "-w", name, "--customer", "c-1")[0]["activity"]
    assert (activity["money_in"]["amount"], activity["reversals"]["amount"]) == ("300.00", "50.00")


def test_only_the_api_can_report_a_block(stack):
    client = Client(stack)
    assert (
        "is not completed"
        in client.post("transactions", payment("", "t-1", status="blocked"), 422)["message"]
    )
    send(stack, [payment(client.name, "t-2", status="blocked")])
    settle(stack)
    assert [each["reason"] for each in listing(stack, "dead-letters", "list", "-w", client.name)] == [
        "conflict"
    ]


def test_later_files_update_a_payment_and_its_alert(stack, tmp_path):
    name, path = Client(stack, LARGE).name, tmp_path / "day.csv"
    for row, exit_code in [
        ("p,2026-03-01 09:00,c,out,card,50000,pending", 0),
        ("p,2026-03-02 09:00,c,out,card,61000,completed", 0),
        ("p,2026-03-01 09:00,c,out,card,50000,pending", 0),
        ("p,2026-03-03 09:00,other,out,card,70000,failed", 1),
    ]:
        path.write_text(HEADER + row)
        assert invoke(stack, "ingest", path, "-w", name).exit_code == exit_code
        settle(stack)
    [alert] = listing(stack, "alerts", "list", "-w", name)
    assert (alert["hit_count"], alert["exposure"]) == (2, "61000.00")
    [shown] = listing(stack, "parties", "transactions", "-w", name, "--customer", "c")
    assert (shown["status"], shown["amount"], shown["first_amount"]) == ("completed", "61000.00", "50000.00")
    [party] = listing(stack, "parties", "show", "-w", name, "--customer", "c")
    assert party["activity"]["money_out"] == {"amount": "61000.00", "count": 1}


def test_the_values_are_the_same_live_explained_rebuilt_and_in_a_backtest(stack, tmp_path):
    name, sent = Client(stack, traffic.RULES).name, traffic.records(3, 500)
    send(stack, addressed(name, sent[:400]))
    settle(stack)
    command(stack, "rebuild", "-w", name)
    for part in (sent[400:], traffic.probes()):
        send(stack, addressed(name, part))
        settle(stack)
    assert check(stack, name, sent + traffic.probes(), []).differences == []
    unknown = len({each["external_id"] for each in sent if each.get("reverses") == "unknown"})
    stream = stack.roles["stream"]
    assert stream.total("speculapro_reversals_unknown_total", workspace=name) == unknown > 0

    own = "workspace_id = (SELECT id FROM workspaces WHERE name = %s)"
    changed = "transaction::jsonb ? 'update' OR transaction ->> 'status' = 'reversal' OR rule_id ~ 'probe'"
    ids = [str(each) for (each,) in sql(stack, f"SELECT id FROM hits WHERE {own} AND ({changed})", name)]
    explained = listing(stack, "hits", "explain", "-w", name, *ids[::3])
    assert [each for each in explained if not each["reconciled"]] == []
    left_out = [one for each in explained for one in each["undone_transactions"]]
    assert {("failed", "completed"), ("completed", "")} <= {
        (one["status"], one["first_status"]) for one in left_out
    }

    (rules := tmp_path / "rules.yaml").write_text(traffic.RULES)
    (file := tmp_path / "sent.jsonl").write_text("\n".join(map(json.dumps, sent + traffic.probes())))
    live = sorted(map(values_of, listing(stack, "hits", "list", "-w", name)))
    as_sent = listing(stack, "backtest", file, "--rules", rules, "--currency", "GHS", "--keep-order")
    assert sorted(map(values_of, as_sent)) == live
    # Stored records are read in order of time, so a late one has other values. The final tallies do not.
    stored = map(values_of, listing(stack, "backtest", "-w", name))
    assert sorted(each for each in stored if "probe" in each[0]) == [
        each for each in live if "probe" in each[0]
    ]


def values_of(hit):
    return hit["rule"], hit["external_id"], sorted(hit["features"].items())
