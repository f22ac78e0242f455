"""One wallet in several spellings, by the topic, a file and the API, and then in a backtest and a rebuild."""

import json

import pytest

from tests.roles.api.samples import SIM_SWAP
from tests.support.pipeline import command, listing, payment, send, sql
from tests.support.stack import fresh_name
from tests.support.writers import PATIENT, Client, running, settle

pytestmark = [pytest.mark.slow, pytest.mark.kafka]

ABENA = "+233240000071"
RULES = f"""{SIM_SWAP}
---
id: test.sanctioned
action: block
realtime: true
when: '"sanctioned" in customer.designations || "sanctioned" in counterparty.designations'
---
id: test.total
scope: account
realtime: true
features: {{total: {{entity: account, agg: sum, direction: in, window: 24h}}}}
when: txn.direction == "in" && features.total >= 30.0
---
id: test.paid
scope: counterparty
realtime: true
when: txn.direction == "out" && counterparty.is_customer
"""


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with running(tmp_path_factory, "stream", "persist", "api", **PATIENT) as stack:
        yield stack


@pytest.fixture
def client(stack, tmp_path):
    client = Client(stack)
    client.name = name = fresh_name()
    command(stack, "workspace", "create", name, "--currency", "GHS", "--country", "GH", "--wallets")
    (tmp_path / "rules.yaml").write_text(RULES)
    command(stack, "rules", "apply", tmp_path / "rules.yaml", "-w", name, "--deploy")
    client.key = command(stack, "keys", "create", "-w", name).strip()
    return client


def at(minute):
    return {"occurred_at": f"2026-03-03T14:{minute:02}:00Z"}


def transfer(external_id, payer, payee, minute):
    other = {"identifier": payee, "name": external_id}
    return payment("", external_id, payer, direction="out", type="transfer", counterparty=other, **at(minute))


def test_a_decision_knows_a_wallet_in_any_spelling(stack, client, tmp_path):
    (tmp_path / "un.csv").write_text("external_id,designations\n0240000071,sanctioned\n")
    command(stack, "parties", "import", tmp_path / "un.csv", "--source", "un", "-w", client.name)
    assert client.decide(transfer("t-1", "233240000071", "0200000009", 1))["decision"] == "block"
    assert client.decide(transfer("t-2", "0240000072", "+233 24 000 0071", 2))["decision"] == "block"
    assert client.decide(transfer("t-3", "0240000072", "0200000009", 3))["decision"] == "allow"
    swap = {"external_id": "e-1", "customer_external_id": "+233 24 000 0072", "type": "sim_swap"}
    client.post("events", swap | at(4), 202)
    assert client.decide(transfer("t-4", "240000072", "0200000009", 5))["decision"] == "block"


def test_every_path_counts_one_wallet_and_agrees_on_its_hits(stack, client, tmp_path):
    name = client.name
    send(stack, [payment(name, "topic", "0240000071", **at(1))])
    settle(stack)
    (tmp_path / "one.jsonl").write_text(json.dumps(payment(name, "file", "233240000071", **at(2))))
    command(stack, "ingest", tmp_path / "one.jsonl", "-w", name)
    client.post("transactions", payment("", "api", "+233 24 000 0071", **at(3)), 202)
    settle(stack)
    assert len(client.decide(transfer("paid", "0240000072", "240000071", 4))["hits"]) == 1
    assert client.decide(transfer("away", "0240000072", "0200000009", 5))["hits"] == []
    settle(stack)

    def found(hits):
        return sorted((hit["external_id"], hit["rule"], hit["subject"], hit["features"]) for hit in hits)

    live = listing(stack, "hits", "list", "-w", name)
    assert found(live) == [("api", "test.total", ABENA, {"total": 30}), ("paid", "test.paid", ABENA, {})]
    assert found(listing(stack, "backtest", "-w", name)) == found(live)
    assert [alert["subject"] for alert in listing(stack, "alerts", "list", "-w", name)] == [ABENA]
    [explained] = listing(stack, "hits", "explain", live[0]["id"], "-w", name)
    assert (explained["recount"], len(explained["transactions"])) == (30, 3)
    query = (
        "SELECT DISTINCT kafka_partition FROM records JOIN workspaces ON id = workspace_id WHERE name = %s"
    )
    assert len(sql(stack, f"{query} AND external_id IN ('file', 'api')", name)) == 1

    command(stack, "rebuild", "-w", name)
    [hit] = client.decide(payment("", "later", "(024) 000-0071", **at(6)))["hits"]
    assert hit["features"] == {"total": 40}
