"""Features on any field and rules on events, through the stream, decisions, a rebuild and explanations."""

import json

import pytest

from tests.support.console import Client as Browser
from tests.support.console import start_console
from tests.support.pipeline import command, create_workspace, listing, payment, send
from tests.support.writers import PATIENT, Client, running, settle

pytestmark = [pytest.mark.kafka, pytest.mark.slow]

RULE = """
id: test.any_field
realtime: true
features:
  fees: {by: txn.attributes.agent, agg: sum, of: txn.attributes.fee, window: 24h, net: true}
  like: {by: [customer.external_id, txn.amount], agg: count, window: 24h}
  wallets: {by: customer.attributes.id_number, agg: distinct, of: customer.external_id, window: 30d}
  last: {entity: customer, agg: recent, limit: 2, window: 7d}
when: txn.type == "probe" && features.fees > 0.0 && size(features.last) == 2
"""
SWAPS = """
id: test.swaps
events: [sim_swap]
features:
  swaps: {entity: customer, agg: count, direction: event, type: sim_swap, window: 30d}
  by_shop: {by: txn.attributes.shop, agg: distinct_customers, direction: event, window: 24h}
when: features.swaps >= 3
"""
EXPECTED = {"fees": 3.25, "like": 3, "wallets": 2, "last": [10.0, 10.0]}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with running(tmp_path_factory, "stream", "persist", "api", **PATIENT) as stack:
        yield stack


def import_people(stack, name, **id_numbers):
    path = stack.directory / f"{name}.csv"
    path.write_text(
        "customer_external_id,attributes.id_number\n" + "".join(f"{c},{n}\n" for c, n in id_numbers.items())
    )
    command(stack, "parties", "import", path, "-w", name)


def paid(name, minute, external_id, customer="ama", agent=7, fee=None, **fields):
    at = f"2026-03-03T14:{minute:02}:00Z"
    return (
        payment(name, external_id, customer, occurred_at=at, attributes={"agent": agent, "fee": fee}) | fields
    )


def send_history(stack, name):
    """One at a time where they are on other partitions, so that their order is fixed."""
    send(stack, [paid(name, 0, "twin", "kofi", "7", "1.50"), paid(name, 0, "other agent", "esi", 77, 9)])
    settle(stack)
    own = [
        paid(name, 1, "plain", agent=7.0, fee=0.25),
        paid(name, 2, "reversed", fee=4, amount="20"),
        paid(name, 3, "reversal", status="reversal", reverses="reversed", amount="15"),
        paid(name, 4, "amended", fee=-1, amount="99", status="pending"),
        paid(name, 5, "amended", agent=None, fee=0.5),
    ]
    send(stack, own)
    settle(stack)


def reconciled(stack, name, external_id):
    explained = listing(stack, "hits", "explain", external_id, "-w", name)
    assert [each for each in explained if not each["reconciled"]] == []
    return {each["feature"]: each for each in explained}


def pages_of(stack, name, tmp_path):
    """The first hit's page and its alert's, as text."""
    hit = listing(stack, "hits", "list", "-w", name)[0]
    email, password = f"{name}@example.com", "a long enough password"
    stack.run("users", "add", email, "-w", name, "--role", "auditor", "--password-stdin", input=password)
    with start_console(tmp_path, stack.settings.db_admin_url) as console:
        browser = Browser(console)
        browser.sign_in(email, password)
        pages = [
            browser.get(f"/w/{name}/{kind}s/{hit[key]}") for kind, key in (("hit", "id"), ("alert", "alert"))
        ]
    assert [each.status for each in pages] == [200, 200], pages
    return [each.text for each in pages]


def test_a_decision_the_stream_an_explanation_and_a_backtest_agree(stack, tmp_path):
    client = Client(stack, RULE)
    name = client.name
    import_people(stack, name, ama="GHA-1", kofi="GHA-1", esi="GHA-2")
    send_history(stack, name)
    [reason] = client.decide(paid(name, 6, "probe", type="probe"))["hits"]
    assert reason["features"] == EXPECTED
    settle(stack)
    explained = reconciled(stack, name, "probe")
    assert {feature: each["value"] for feature, each in explained.items()} == EXPECTED
    assert (explained["fees"]["by"], explained["like"]["by"]) == (["7"], ["ama", "10"])
    assert [each["of"] for each in explained["fees"]["transactions"]] == ["1.50", "0.25", "4", "0.5"]
    assert "GHA-1" in command(stack, "hits", "explain", "probe", "-w", name)
    for page in pages_of(stack, name, tmp_path):
        assert "counted as 1.50" in page and "10.00; 10.00 GHS" in page and "banner error" not in page
    report = tmp_path / "report.html"
    done = stack.run("backtest", "-w", name, "--format", "jsonl", "--report", report)
    assert json.loads(done.stdout)["features"] == EXPECTED
    assert "per customer.external_id and txn.amount" in report.read_text()


def test_they_warm_up_and_a_rebuild_fills_them_with_todays_details(stack):
    name = create_workspace(stack)
    send_history(stack, name)
    import_people(stack, name, ama="GHA-1", kofi="GHA-1")
    (path := stack.directory / "late.yaml").write_text(RULE)
    command(stack, "rules", "apply", path, "-w", name, "--deploy")
    assert listing(stack, "rules", "list", "-w", name)[0]["warming_up_until"]
    command(stack, "rebuild", "-w", name)
    assert not listing(stack, "rules", "list", "-w", name)[0]["warming_up_until"]
    send(stack, [paid(name, 6, "probe", type="probe")])
    settle(stack)
    assert {feature: each["value"] for feature, each in reconciled(stack, name, "probe").items()} == EXPECTED


def test_events_raise_an_alert_without_exposure_whichever_way_they_come(stack, tmp_path):
    client = Client(stack, SWAPS)
    name = client.name

    def swap(number, **fields):
        made = paid(name, number, f"e-{number}", direction="event", type="sim_swap", attributes={"shop": "s"})
        return {key: value for key, value in (made | fields).items() if key != "amount"}

    send(stack, [swap(0, customer_external_id="kofi")])
    settle(stack)
    send(stack, [swap(1), swap(2), swap(3), swap(3), swap(4, type="login"), paid(name, 5, "money")])
    settle(stack)
    client.post("events", swap(6), 202)
    settle(stack)
    hits = listing(stack, "hits", "list", "-w", name)
    assert [(hit["external_id"], hit["features"]) for hit in hits] == [
        ("e-3", {"swaps": 3, "by_shop": 2}),
        ("e-6", {"swaps": 4, "by_shop": 2}),
    ]
    [alert] = listing(stack, "alerts", "list", "-w", name)
    assert (alert["hit_count"], float(alert["exposure"])) == (2, 0)
    assert "This was a SIM swap." in command(stack, "alerts", "show", alert["id"], "-w", name)
    assert len(reconciled(stack, name, "e-6")["by_shop"]["transactions"]) == 6
    assert all("This was a SIM swap." in page for page in pages_of(stack, name, tmp_path))
    done = stack.run("backtest", "-w", name, "--format", "jsonl", "--report", tmp_path / "report.html")
    assert [json.loads(line)["features"] for line in done.stdout.splitlines()] == [
        hit["features"] for hit in hits
    ]
