"""Real-time decisions, with the stream and the persister running behind the API."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.roles.api.samples import COUNT, SIM_SWAP, count_of, sim_swap
from tests.support.pipeline import command, listing, payment, send, sql
from tests.support.stack import eventually, fresh_name
from tests.support.writers import (
    EVERY_VALUE,
    PATIENT,
    Client,
    addressed,
    frozen,
    keep_only_content,
    running,
    settle,
    traffic,
    values_of,
)

pytestmark = [pytest.mark.kafka, pytest.mark.slow]

ACTIONS = """
{id: test.review, action: review, realtime: true, score: 10, when: txn.amount >= 100.0}
---
{id: test.block, action: block, realtime: true, score: 50, when: txn.amount >= 1000.0}
---
{id: test.allow, action: allow, realtime: true, score: -5, when: txn.type == "salary"}
---
{id: test.alert, action: alert, realtime: true, score: 1, when: txn.amount >= 50.0}
---
{id: test.later, action: review, when: txn.amount >= 0.0}
---
{id: test.broken, action: block, realtime: true, when: txn.attributes.missing == 1}
"""

FRAGILE = """
{id: test.search, action: block, realtime: true, when: "txn.attributes.items.exists(item, item == 1)"}
---
{id: test.needed, action: review, realtime: true, on_error: fallback, when: txn.attributes.x == 1}
---
{id: test.block, action: block, realtime: true, when: txn.amount >= 1000.0}
---
{id: test.allow, action: allow, realtime: true, when: txn.type == "salary"}
"""


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with running(tmp_path_factory, "stream", "persist", "api", **PATIENT) as stack:
        yield stack


def test_a_decision_screens_the_payee_against_the_latest_list(stack, tmp_path):
    when = 'screen(counterparty.name, "un") >= 0.8'
    client = Client(
        stack, f"id: test.listed\naction: block\nrealtime: true\non_error: fallback\nwhen: {when}"
    )

    def decide(name):
        return client.decide(payment("", fresh_name(), counterparty={"name": name}))["decision"]

    assert decide("Kofi Mensah") == "review"  # there is no list yet
    (listed := tmp_path / "un.csv").write_text("name\nTsatsu Dzisah\n")
    command(stack, "screening", "import", listed, "--list", "un", "-w", client.name)
    eventually(lambda: decide("Kofi Mensah") == "allow")
    assert decide("DZISAH, Tsatsu K.") == "block"


def test_a_sim_swap_is_seen_by_a_decision_straight_after(stack):
    client = Client(stack, SIM_SWAP)
    assert client.decide(payment("", "t-1"))["decision"] == "allow"
    with frozen(stack.roles["stream"].worker_pids()):  # so only the API can have applied it
        assert client.post("events", sim_swap(), 202)["degraded"] is False
        answer = client.decide(payment("", "t-2"))
    assert (answer["decision"], answer["score"]) == ("block", 90)
    assert answer["hits"][0]["rule"] == "test.sim_swap"


def test_the_strongest_action_decides_unless_a_rule_allows(stack):
    client = Client(stack, ACTIONS)
    for number, (fields, decision, score, first) in enumerate(
        [
            ({"amount": "1"}, "allow", 0, None),
            ({"amount": "50"}, "allow", 1, "test.alert"),
            ({"amount": "100"}, "review", 11, "test.review"),
            ({"amount": "1000"}, "block", 61, "test.block"),
            ({"amount": "1000", "type": "salary"}, "allow", 56, "test.allow"),
        ]
    ):
        answer = client.decide(payment("", f"t-{number}", **fields))
        assert (answer["decision"], answer["score"], answer["degraded"]) == (decision, score, False)
        assert next((hit["rule"] for hit in answer["hits"]), None) == first
        assert answer["skipped_rules"] == ["test.broken"]
    assert 'msg="api: rule error"' in client.api.log()


@pytest.mark.slow
def test_shadow_and_suppressed_hits_have_no_say(stack, tmp_path):
    client = Client(stack, "{id: test.review, action: review, realtime: true, when: txn.amount > 0.0}")
    shadow = tmp_path / "shadow.yaml"
    shadow.write_text("{id: test.block, action: block, realtime: true, when: txn.amount > 0.0}")
    command(stack, "rules", "apply", shadow, "-w", client.name, "--shadow")
    held = ("-w", client.name, "--customer", "c-2", "--until", "30d", "--reason", "known")
    suppression = command(stack, "suppressions", "create", *held, "--as", "author").strip()
    command(stack, "suppressions", "approve", suppression, "-w", client.name, "--as", "approver")
    numbers = iter(range(10_000))
    eventually(lambda: client.decide(payment("", f"t-{next(numbers)}", "c-2"))["hits"] == [])
    assert [hit["rule"] for hit in client.decide(payment("", "other"))["hits"]] == ["test.review"]


def test_a_decision_sees_parties_imported_a_moment_ago(stack, tmp_path):
    rule = "{id: test.party, action: block, realtime: true, when: counterparty.risk_rating == 'high'}"
    client, payee = Client(stack, rule), {"counterparty": {"identifier": "p-1", "name": "Shop"}}
    assert client.decide(payment("", "t-1", **payee))["decision"] == "allow"
    (tmp_path / "parties.csv").write_text("kind,external_id,risk_rating\ncounterparty,p-1,high\n")
    command(stack, "parties", "import", tmp_path / "parties.csv", "-w", client.name)
    assert client.decide(payment("", "t-2", **payee))["decision"] == "block"
    settle(stack)
    assert len(listing(stack, "parties", "list", "-w", client.name, "--kind", "customer")) == 1


def test_a_decision_that_waits_for_a_lock_does_not_hold_up_the_next(stack):
    client = Client(stack, "{id: test.party, action: block, realtime: true, when: customer.is_placeholder}")
    locking = """INSERT INTO parties (workspace_id, kind, ref, first_seen_at)
        SELECT id, 'customer', 'c-1', now() FROM workspaces WHERE name = %s"""
    with ThreadPoolExecutor(1) as pool, psycopg.connect(stack.settings.db_system_url) as importing:
        importing.execute(locking, [client.name])
        stuck = pool.submit(client.decide, payment("", "t-1", "c-1"))
        eventually(lambda: sql(stack, "SELECT 1 FROM pg_locks WHERE NOT granted"))
        assert client.decide(payment("", "t-2", "c-2"))["degraded"] is False
        assert not stuck.done()
    assert stuck.result()["degraded"] is False


@pytest.mark.slow
def test_the_stream_sees_a_decisions_values_and_counts_nothing_again(stack):
    client, twin = Client(stack, EVERY_VALUE), Client(stack, EVERY_VALUE)
    records, answers = traffic(seed=3, count=120), {}
    for record in records:
        if record["direction"] == "event":
            client.post("events", record, 202)
        elif hits := client.decide(record)["hits"]:
            answers[record["external_id"]] = hits[0]
    send(stack, addressed(twin.name, records))
    settle(stack)
    recorded = values_of(stack, client.name)
    assert len(recorded) > 80
    assert recorded == {key: (hit["features"], hit["inputs"]) for key, hit in answers.items()}
    assert recorded == values_of(stack, twin.name)
    hit_ids = {hit["id"] for hit in listing(stack, "hits", "list", "-w", client.name)}
    assert hit_ids == {hit["id"] for hit in answers.values()}


@pytest.mark.slow
def test_a_retry_gets_the_same_answer_even_after_the_rules_change(stack):
    client = Client(stack, COUNT)
    with ThreadPoolExecutor(6) as pool:
        first, *at_once = pool.map(client.decide, [payment("", "t-1")] * 6)
    assert at_once == [first] * 5
    assert count_of(client.decide(payment("", "t-2"))) == 2
    command(stack, "rules", "disable", "test.count", "-w", client.name)
    numbers = iter(range(10_000))
    eventually(lambda: client.decide(payment("", f"x-{next(numbers)}", "c-2"))["hits"] == [])
    assert client.decide(payment("", "t-1")) == first
    assert count_of(first) == 1


def test_payments_that_arrive_together_each_get_their_own_count(stack):
    client = Client(stack, COUNT)
    sent = [payment("", f"t-{number % 40}") for number in range(80)]
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(client.decide, sorted(sent, key=lambda record: record["external_id"])))
    assert answers[::2] == answers[1::2]
    assert sorted(map(count_of, answers[::2])) == list(range(1, 41))
    settle(stack)
    assert values_of(stack, client.name) == {
        answer["external_id"]: (answer["hits"][0]["features"], {}) for answer in answers
    }


def test_an_id_used_for_another_payment_is_refused_and_not_published(stack):
    client = Client(stack, COUNT)
    client.decide(payment("", "t-1"))
    problem = client.post("decisions", payment("", "t-1", amount="999"), 409)
    assert (problem["error"], problem["faults"][0]["field"]) == ("conflict", "external_id")
    settle(stack)
    assert listing(stack, "dead-letters", "list", "-w", client.name) == []


@pytest.mark.parametrize("has_full_digests", [True, False])
def test_only_an_exact_repeat_gets_the_stored_answer(stack, has_full_digests):
    client = Client(stack, COUNT)
    first = client.decide(payment("", "t-1"))
    settle(stack)
    eventually(lambda: sql(stack, "SELECT 1 FROM decisions WHERE answer::text ~ %s", first["hits"][0]["id"]))
    if not has_full_digests:
        keep_only_content(stack, client.name)
        sql(stack, "UPDATE decisions SET answer = (answer::jsonb - 'skipped_rules')::json")
    assert client.decide(payment("", "t-1")) == first
    changes = [{"status": "failed"}, {"type": "x"}, {"device_fingerprint": "phone"}, {"reverses": "t-0"}]
    others = [payment("", "t-1", **change) for change in changes]
    assert [client.post("decisions", other, 409)["error"] for other in others] == ["conflict"] * 4
    receipt = client.post("transactions", [payment("", "t-1"), *reversed(others)], 202)
    assert [each["differs"] for each in receipt["duplicate_records"]] == [False, True, True, True]
    assert receipt["accepted"] == 1  # the update


def test_of_payments_that_come_together_under_one_id_only_one_is_published(stack):
    client = Client(stack, COUNT)
    sent = [payment("", "t-1", f"c-{number}") for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda record: client.request("POST", "/v1/decisions", record), sent))
    assert sorted(status for status, _ in answers) == [200] + [409] * 7
    settle(stack)
    assert listing(stack, "dead-letters", "list", "-w", client.name) == []


def test_a_decisions_hits_are_recorded_though_their_rules_are_gone_before_the_stream_comes(stack):
    client = Client(
        stack, COUNT + "---\n{id: test.block, action: block, realtime: true, when: txn.amount > 99.0}"
    )
    with frozen(stack.roles["stream"].worker_pids()):
        answers = [client.decide(payment("", f"t-{amount}", amount=amount)) for amount in ("1", "100")]
        for rule in ("test.block", "test.count"):
            command(stack, "rules", "disable", rule, "-w", client.name)
    answered = {hit["id"] for answer in answers for hit in answer["hits"]}
    assert len(answered) == 3
    eventually(lambda: {hit["id"] for hit in listing(stack, "hits", "list", "-w", client.name)} == answered)
    assert len(listing(stack, "alerts", "list", "-w", client.name)) == 1


def test_a_rule_that_blocking_depends_on_does_not_fail_open(stack):
    client = Client(stack, FRAGILE)
    long, short = {"attributes": {"items": [0] * 30_000, "x": 0}}, {"attributes": {"items": [0]}}
    for number, (fields, decision, skipped) in enumerate(
        [
            (long, "review", "test.search"),
            (long | {"amount": "1000"}, "block", "test.search"),
            (long | {"type": "salary"}, "allow", "test.search"),
            (short, "review", "test.needed"),
        ]
    ):
        answer = client.decide(payment("", f"t-{number}", **fields))
        assert (answer["decision"], answer["skipped_rules"]) == (decision, [skipped])
        assert (answer["degraded"], answer["degraded_reason"]) == (True, "rule_error")


def test_a_restored_database_brings_back_its_own_rules(stack):
    client = Client(stack, COUNT)
    assert client.decide(payment("", "t-1"))["decision"] == "allow"
    with psycopg.connect(stack.all_rows_url) as conn:
        conn.execute("SET session_replication_role = replica")  # lets a version's content differ
        conn.execute(
            """WITH restored AS (UPDATE workspaces SET setup_revision = 0 WHERE name = %s RETURNING id)
            UPDATE rule_versions SET document = replace(document::text, '"tag"', '"block"')::json
            FROM restored WHERE workspace_id = id""",
            [client.name],
        )
    numbers = iter(range(10_000))
    eventually(lambda: client.decide(payment("", f"x-{next(numbers)}"))["decision"] == "block")


def test_other_currencies_are_converted_by_a_rate_set_a_moment_ago(stack):
    client = Client(stack, "{id: test.amount, action: tag, realtime: true, when: txn.amount > 0.0}")
    dollars = payment("", "t-1", currency="USD")
    assert client.post("decisions", dollars, 422)["faults"][0]["field"] == "currency"
    command(stack, "rates", "set", "USD", "15.5", "--date", "2026-01-01", "-w", client.name)
    assert client.decide(dollars)["hits"][0]["inputs"] == {"txn.amount": 155.0}
    settle(stack)
    assert values_of(stack, client.name)["t-1"][1] == {"txn.amount": 155.0}


def test_requests_and_decisions_are_counted(stack):
    client = Client(stack, SIM_SWAP)
    client.decide(payment("", "t-1"))
    eventually(
        lambda: client.api.total("speculapro_decisions_total", workspace=client.name, decision="allow")
    )
    assert client.api.total("speculapro_api_requests_total", route="/v1/decisions", status="200") >= 1
