"""The API role, with the stream and the persister running behind it."""

import gzip
import json
import re
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import psycopg
import pytest

from speculapro.roles.api.answers import MAX_BODY_BYTES, MAX_RECORDS
from speculapro.servers.process import HOST
from tests.support.pipeline import command, invoke, listing, payment, send, sql
from tests.support.stack import eventually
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

pytestmark = pytest.mark.kafka

COUNT = """
id: test.count
action: tag
realtime: true
features: {count: {entity: customer, agg: count, window: 24h}}
when: features.count >= 1
"""
SIM_SWAP = """
id: test.sim_swap
action: block
realtime: true
score: 90
when: has(customer.hours_since.sim_swap) && customer.hours_since.sim_swap < 1.0
"""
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


@pytest.fixture(scope="module")
def anyone(stack):
    return Client(stack)


def stored_ids(stack, name: str) -> list[str]:
    settle(stack)
    query = "SELECT external_id FROM records JOIN workspaces ON id = workspace_id WHERE name = %s ORDER BY 1"
    return [external_id for (external_id,) in sql(stack, query, name)]


def count_of(decision: dict) -> int:
    return decision["hits"][0]["features"]["count"]


def sim_swap(external_id: str = "e-1") -> dict:
    when = {"occurred_at": "2026-03-03T14:30:00Z"}
    return {"external_id": external_id, "customer_external_id": "c-1", "type": "sim_swap"} | when


def test_accepted_records_are_stored_and_evaluated(stack):
    client = Client(stack, COUNT)
    without_tenant = {key: value for key, value in payment("", "t-1").items() if key != "tenant"}
    assert client.post("transactions", without_tenant, 202)["accepted"] == 1
    many = gzip.compress(json.dumps([payment(client.name, f"t-{n}") for n in (2, 3)]).encode())
    assert client.post("transactions", many, 202, **{"Content-Encoding": "gzip"})["accepted"] == 2
    assert client.post("transactions", [], 202)["accepted"] == 0
    assert stored_ids(stack, client.name) == ["t-1", "t-2", "t-3"]
    assert values_of(stack, client.name)["t-3"][0] == {"count": 3}


def test_a_stored_id_is_a_duplicate_at_any_age(stack):
    client = Client(stack, COUNT)
    client.post("transactions", payment("", "t-1"), 202)
    settle(stack)
    sql(stack, "UPDATE record_ids SET received_ms = 0 WHERE external_id = 't-1'")
    again = [
        payment("", "t-1"),
        payment("", "t-2"),
        payment("", "t-2", amount="7"),
        payment("", "t-1", "c-9"),
    ]
    receipt = client.post("transactions", again, 202)
    assert (receipt["accepted"], receipt["duplicates"]) == (1, 3)
    assert [(d["index"], d["differs"]) for d in receipt["duplicate_records"]] == [
        (0, False),
        (2, True),
        (3, True),
    ]
    assert client.post("decisions", payment("", "t-1"), 409)["error"] == "duplicate"
    settle(stack)
    assert count_of(client.decide(payment("", "t-3"))) == 3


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
    duplicates = client.post("transactions", others, 202)["duplicate_records"]
    assert [each["differs"] for each in duplicates] == [False, True, True, True]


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
    with psycopg.connect(stack.settings.db_admin_url) as conn:
        conn.execute("SET session_replication_role = replica")  # lets a version's content differ
        conn.execute(
            """WITH restored AS (UPDATE workspaces SET setup_revision = 0 WHERE name = %s RETURNING id)
            UPDATE rule_versions SET document = replace(document::text, '"tag"', '"block"')::json
            FROM restored WHERE workspace_id = id""",
            [client.name],
        )
    numbers = iter(range(10_000))
    eventually(lambda: client.decide(payment("", f"x-{next(numbers)}"))["decision"] == "block")


def test_one_workspaces_key_cannot_write_to_or_read_from_another(stack):
    ours, theirs = Client(stack, COUNT + "---" + SIM_SWAP), Client(stack, COUNT)
    for number in range(3):
        theirs.decide(payment("", f"t-{number}"))
    theirs.post("events", sim_swap(), 202)
    for route in ("transactions", "decisions"):
        assert ours.post(route, payment(theirs.name, "t-9"), 403)["faults"][0]["field"] == "tenant"
    ours.post("transactions", [payment("", "t-8"), payment(theirs.name, "t-9")], 403)
    ours.post("events", sim_swap("e-9") | {"tenant": theirs.name}, 403)
    assert ours.post("transactions", payment("no-such", "t-9"), 403)["error"] == "wrong_workspace"
    assert stored_ids(stack, theirs.name) == ["e-1", "t-0", "t-1", "t-2"]

    # The same IDs and customer: neither their decisions, tallies, events nor stored IDs show through.
    answer = ours.decide(payment("", "t-2"))
    assert (answer["decision"], count_of(answer)) == ("allow", 1)
    assert ours.post("transactions", payment("", "t-1"), 202)["duplicates"] == 0
    assert stored_ids(stack, ours.name) == ["t-1", "t-2"]
    with psycopg.connect(stack.settings.db_url, autocommit=True) as conn:
        conn.execute(
            "SELECT set_config('speculapro.workspace_id', id::text, false) FROM find_workspace(%s)",
            [ours.name],
        )
        for table, own in {"records": 2, "record_ids": 2, "decisions": 1, "api_keys": 1}.items():
            assert conn.execute(f"SELECT count(*) FROM {table}").fetchone() == (own,)
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            conn.execute("SELECT FROM records_2026_03")


def test_a_key_is_stored_hashed_and_stops_working_when_revoked(stack):
    client = Client(stack)
    client.decide(payment("", "t-1"))
    stored = sql(stack, "SELECT k::text FROM api_keys k UNION ALL SELECT a::text FROM audit_log a")
    assert client.key[12:] not in str(stored) + client.api.log()
    [key] = listing(stack, "keys", "list", "-w", client.name)
    assert client.key.startswith(key["prefix"])
    assert invoke(stack, "keys", "revoke", key["id"], "-w", Client(stack).name).exit_code != 0
    for route, record in (("decisions", payment("", "t-1")), ("transactions", payment("", "t-2"))):
        client.key = command(stack, "keys", "create", "-w", client.name).strip()
        client.post("transactions", [], 202)
        command(stack, "keys", "revoke", client.key[:12], "-w", client.name, "--reason", "leaked")
        assert client.post(route, record, 401)["error"] == "unauthorized"
    assert [key["status"] for key in listing(stack, "keys", "list", "-w", client.name)] == [
        "live",
        "revoked",
        "revoked",
    ]
    assert listing(stack, "audit", "list", "-w", client.name)[-1]["action"] == "key.revoke"
    assert stored_ids(stack, client.name) == ["t-1"]


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer spk_unknown", "Basic abc", "Bearer \xe9"])
def test_a_request_without_a_live_key_is_refused(anyone, header):
    anyone.post("transactions", payment("", "t-1"), 401, Authorization=header)


def test_other_currencies_are_converted_by_a_rate_set_a_moment_ago(stack):
    client = Client(stack, "{id: test.amount, action: tag, realtime: true, when: txn.amount > 0.0}")
    dollars = payment("", "t-1", currency="USD")
    assert client.post("decisions", dollars, 422)["faults"][0]["field"] == "currency"
    command(stack, "rates", "set", "USD", "15.5", "--date", "2026-01-01", "-w", client.name)
    assert client.decide(dollars)["hits"][0]["inputs"] == {"txn.amount": 155.0}
    settle(stack)
    assert values_of(stack, client.name)["t-1"][1] == {"txn.amount": 155.0}


@pytest.mark.parametrize(
    ("route", "change", "field"),
    [
        ("transactions", {"amount": "-1"}, "amount"),
        ("transactions", {"amount": None}, "amount"),
        ("transactions", {"occurred_at": "2026-03-03T14:35:00"}, "occurred_at"),
        ("transactions", {"occurred_at": "2999-01-01T00:00:00Z"}, "occurred_at"),
        ("transactions", {"counterparty": {"name": "a\0b"}}, "counterparty.name"),
        ("decisions", {"customer_external_id": " "}, "customer_external_id"),
        ("decisions", {"direction": "event"}, "direction"),
        ("decisions", {"backfill": True}, "backfill"),
        ("events", {}, "direction"),
    ],
)
def test_an_error_names_the_field(anyone, route, change, field):
    problem = anyone.post(route, payment("", "bad") | change, 422)
    assert problem["faults"][0]["field"] == field
    assert problem["message"].startswith(f"{field}: ")


def test_one_bad_record_refuses_the_whole_array(stack, anyone):
    problem = anyone.post("transactions", [payment("", "good"), payment("", "t", amount="x"), 7], 422)
    assert [(fault["index"], fault["field"]) for fault in problem["faults"]] == [(1, "amount"), (2, None)]
    assert stored_ids(stack, anyone.name) == []


@pytest.mark.parametrize("route", ["transactions", "events", "decisions"])
def test_what_is_not_a_record_gets_a_json_refusal(anyone, route):
    for body in (b"", b"{", b"7", b"\xff\xfe", b'{"a": 1} {"a": 2}'):
        assert anyone.post(route, body, 400)["error"] == "invalid_json"
    for body in (b"[", b"[" * 100_000, b'{"a":' * 40_000):
        assert anyone.request("POST", f"/v1/{route}", body)[0] in (400, 422)
    assert anyone.request("GET", f"/v1/{route}")[0] == 405
    assert anyone.request("GET", "/v2")[1]["error"] == "not_found"


def test_size_limits(anyone):
    anyone.post("transactions", [payment("", f"t-{n}") for n in range(MAX_RECORDS + 1)], 413)
    anyone.post("transactions", b" " * (MAX_BODY_BYTES + 1), 413)
    anyone.post(
        "transactions", gzip.compress(b" " * (2 * MAX_BODY_BYTES)), 413, **{"Content-Encoding": "gzip"}
    )
    assert "256 KiB" in anyone.post("decisions", payment("", "t", note="x" * 300_000), 422)["message"]


def test_a_refused_body_is_not_inflated(anyone):
    # Whoever inflated this to its end would find the fault there, and hang up.
    body = gzip.compress(b" " * (8 * MAX_BODY_BYTES), 1)[:-8] + b"damaged!"
    with closing(HTTPConnection(HOST, anyone.api.api_port, timeout=60)) as connection:
        for path, key, status in [
            ("transactions", "x", 401),
            ("none", "x", 404),
            ("events", anyone.key, 413),
        ] * 2:
            headers = {"Authorization": f"Bearer {key}", "Content-Encoding": "gzip"}
            connection.request("POST", f"/v1/{path}", body, headers)
            response = connection.getresponse()
            assert (response.status, response.will_close, bool(response.read())) == (status, False, True)


def test_compressed_bodies(anyone):
    for encoding, body, status in [
        ("gzip", gzip.compress(b"[") + gzip.compress(b"]"), 202),
        ("deflate", zlib.compress(b"[]"), 202),
        ("deflate", zlib.compress(b"[]", wbits=-15), 202),
        ("gzip", gzip.compress(b"[]")[:-1], 400),
        ("gzip", b"[]", 400),
        ("deflate", b"", 400),
        ("br", b"[]", 400),
    ]:
        anyone.post("transactions", body, status, **{"Content-Encoding": encoding})


def test_the_openapi_document_describes_what_is_answered(stack):
    client = Client(stack, COUNT)
    status, document = client.request("GET", "/openapi.json", headers={"Authorization": ""})
    schemas = document["components"]["schemas"]
    assert status == 200
    assert set(re.findall(r'"#/components/schemas/(\w+)"', json.dumps(document))) == set(schemas)
    assert set(client.decide(payment("", "t-1"))) == set(schemas["Decision"]["properties"])
    assert set(client.post("events", sim_swap(), 202)) == set(schemas["Receipt"]["properties"])
    assert set(schemas["Event"]["required"]) == set(sim_swap())
    manual = (Path(__file__).parents[3] / "docs/reference/api.md").read_text()
    assert all(f"POST {path}" in manual for path in document["paths"])


def test_requests_and_decisions_are_counted(stack):
    client = Client(stack, SIM_SWAP)
    client.decide(payment("", "t-1"))
    eventually(
        lambda: client.api.total("speculapro_decisions_total", workspace=client.name, decision="allow")
    )
    assert client.api.total("speculapro_api_requests_total", route="/v1/decisions", status="200") >= 1
