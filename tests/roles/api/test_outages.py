"""What the API answers while a server is down, and that nothing is lost or doubled afterwards."""

import itertools
from contextlib import closing

import psycopg
import pytest
from redis import Redis

from tests.services.kafka.fatal import FallibleBroker
from tests.support.database import as_dba
from tests.support.pipeline import command, payment, sql
from tests.support.stack import eventually
from tests.support.writers import Client, frozen, running, settle, values_of

pytestmark = [pytest.mark.kafka, pytest.mark.slow]

COUNT = """
id: test.count
action: tag
realtime: true
features: {count: {entity: customer, agg: count, window: 24h}}
when: features.count >= 1
"""
EVENT = payment("", "e-1", direction="event", type="sim_swap")
_numbers = itertools.count()


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    settings = {"SP_DECISION_DEADLINE": "2s", "SP_DECISION_FALLBACK": "block"}
    with running(tmp_path_factory, "stream", "persist", "api", **settings) as stack:
        yield stack


@pytest.fixture
def client(stack):
    client = Client(stack, COUNT)
    recover(client)
    return client


def recover(client) -> None:
    def decides() -> bool:
        status, answer = client.request("POST", "/v1/decisions", payment("", f"x-{next(_numbers)}", "c-9"))
        return status == 200 and not answer["degraded"]

    eventually(decides)


def workspace_id(stack, name: str):
    return sql(stack, "SELECT id FROM workspaces WHERE name = %s", name)[0][0]


def assert_counted_once(stack, client, *external_ids: str) -> None:
    recover(client)
    settle(stack)
    values = values_of(stack, client.name)
    assert [values[each][0]["count"] for each in external_ids] == list(range(1, len(external_ids) + 1))
    assert client.decide(payment("", "last"))["hits"][0]["features"]["count"] == len(external_ids) + 1


def assert_falls_back(client, external_id: str, *reasons: str) -> None:
    answer = client.decide(payment("", external_id))
    assert (answer["decision"], answer["hits"], answer["degraded"]) == ("block", [], True)
    assert answer["degraded_reason"] in reasons


def test_without_redis_a_decision_falls_back_and_is_evaluated_later(stack, client):
    stack.stop("redis")
    try:
        assert_falls_back(client, "t-1", "redis")
        assert client.post("events", EVENT, 202)["degraded"] is True
        eventually(lambda: client.api.total("speculapro_api_degraded_total", reason="redis") >= 2)
    finally:
        stack.start("redis")
    assert 'msg="api: degraded answer"' in client.api.log()
    assert_counted_once(stack, client, "t-1")


def test_without_postgres_a_decision_falls_back_even_for_a_key_never_used(stack):
    client = Client(stack, COUNT)
    with stack.supervisor("api", SP_DECISION_DEADLINE="2s", SP_DECISION_FALLBACK="block") as client.api:
        stack.stop("postgres")
        try:
            assert_falls_back(client, "t-1", "postgres", "deadline")
            assert client.post("transactions", payment("", "t-2"), 503)["error"] == "unavailable"
            eventually(lambda: client.api.get("/readyz")[0] == 503)
            assert client.request("GET", "/healthz")[0] == 200
        finally:
            stack.start("postgres")
        assert_counted_once(stack, client, "t-1")


@pytest.mark.parametrize("server", ["postgres", "redis"])
def test_a_frozen_server_cannot_hold_a_decision_past_its_deadline(stack, client, server):
    with frozen(stack.servers[server].pids):
        assert_falls_back(client, "t-1", "deadline")
    recover(client)
    assert client.decide(payment("", "t-1"))["hits"][0]["features"] == {"count": 1}
    assert_counted_once(stack, client, "t-1")


def test_without_kafka_nothing_is_acknowledged_and_a_retry_counts_once(stack, client):
    stack.stop("kafka")
    try:
        problem = client.post("decisions", payment("", "t-1"), 503)
        client.post("transactions", payment("", "t-2"), 503)
        eventually(lambda: client.api.get("/readyz")[0] == 503)
    finally:
        stack.start("kafka")
    recover(client)
    assert client.decide(payment("", "t-1")) == problem["answer"]
    client.post("transactions", payment("", "t-2"), 202)
    assert_counted_once(stack, client, "t-1", "t-2")


def test_an_unconfirmed_decision_leaves_nothing_and_a_fatal_producer_error_passes(stack, client):
    settle(stack)
    broker = FallibleBroker(stack.settings.topic)
    with closing(broker), stack.supervisor("api", SP_DECISION_DEADLINE="10s", **broker.env) as client.api:
        broker.lose_sequence()
        answer = client.post("decisions", payment("", "t-1", status="pending"), 503)["answer"]
        assert (answer["degraded"], answer["hits"][0]["features"]) == (False, {"count": 1})
        eventually(lambda: client.request("POST", "/v1/transactions", payment("", "t-9"))[0] == 202)
        eventually(lambda: client.api.get("/readyz")[0] == 200)
        assert client.api.log().count("api started") == 1
    client.api = stack.roles["api"]
    client.post("transactions", payment("", "t-1"), 202)
    assert_counted_once(stack, client, "t-1")


def test_read_only_connections_are_not_kept_and_do_not_look_ready(stack, client):
    def set_read_only(value: str) -> None:
        as_dba(stack.all_rows_url, f"ALTER ROLE speculapro_app SET default_transaction_read_only = {value}")

    set_read_only("on")
    try:
        ending = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'speculapro_app'"
        as_dba(stack.all_rows_url, ending)
        eventually(lambda: "read-only" in client.api.log() and client.api.get("/readyz")[0] == 503)
    finally:
        set_read_only("off")
    recover(client)
    eventually(lambda: client.api.get("/readyz")[0] == 200)


def test_a_server_that_turns_read_only_under_open_connections_is_noticed(stack, client):
    def set_read_only(value: str) -> None:
        as_dba(stack.all_rows_url, f"ALTER SYSTEM SET default_transaction_read_only = {value}")
        as_dba(stack.all_rows_url, "SELECT pg_reload_conf()")

    as_dba(stack.all_rows_url, "ALTER ROLE speculapro_app RESET default_transaction_read_only")
    with stack.supervisor("api") as api:
        set_read_only("on")
        try:
            eventually(lambda: api.get("/readyz")[0] == 503)
        finally:
            set_read_only("off")
        eventually(lambda: api.get("/readyz")[0] == 200)


def test_a_block_stays_a_block_if_its_hit_cannot_be_kept_in_time(stack):
    client = Client(stack, "{id: test.block, action: block, realtime: true, when: txn.amount > 99.0}")
    with stack.supervisor("api", SP_DECISION_DEADLINE="2s", SP_DECISION_FALLBACK="allow") as client.api:
        recover(client)
        with psycopg.connect(stack.all_rows_url) as locking:
            locking.execute("LOCK deferred")
            answer = client.decide(payment("", "t-1", amount="100"))
    assert (answer["decision"], answer["degraded_reason"], len(answer["hits"])) == ("block", "deadline", 1)


def test_a_workspace_that_cannot_be_loaded_affects_no_other(stack, client):
    broken = Client(stack, COUNT)
    command(stack, "lists", "add", "names", "x", "-w", broken.name)
    failing = f"1 / (workspace_id <> '{workspace_id(stack, broken.name)}')::integer = 1"
    sql(stack, f"CREATE POLICY broken ON lists AS RESTRICTIVE USING ({failing})")
    try:
        with stack.supervisor("api", SP_DECISION_DEADLINE="10s", SP_DECISION_FALLBACK="block") as api:
            client.api = broken.api = api
            assert client.decide(payment("", "t-1"))["degraded"] is False
            assert_falls_back(broken, "t-1", "error")
            broken.post("transactions", payment("", "t-2"), 202)
            assert f'could not be loaded" tenant={broken.name}' in api.log()
            sql(stack, "DROP POLICY broken ON lists")
            recover(broken)
    finally:
        sql(stack, "DROP POLICY IF EXISTS broken ON lists")


def test_while_redis_lacks_its_last_writes_decisions_fall_back_uncounted(stack, client):
    client.decide(payment("", "t-1"))
    settle(stack)
    with Redis.from_url(stack.settings.redis.url) as redis:
        with frozen(stack.roles["stream"].worker_pids()):
            earlier = {key: dump for key in redis.scan_iter() if (dump := redis.dump(key))}
        client.decide(payment("", "t-2"))
        settle(stack)
        with frozen(stack.roles["stream"].worker_pids()):
            going_back = redis.pipeline().flushall()
            for key, dump in earlier.items():
                going_back.restore(key, 0, dump)
            going_back.execute()
            eventually(lambda: client.api.get("/readyz")[0] == 503)
            assert_falls_back(client, "t-3", "redis")
    assert_counted_once(stack, client, "t-1", "t-2", "t-3")


def test_decisions_on_emptied_tallies_are_degraded_until_a_rebuild(stack, client):
    client.decide(payment("", "t-1"))
    settle(stack)
    with Redis.from_url(stack.settings.redis.url) as redis:
        redis.flushall()
    answer = client.decide(payment("", "t-2"))
    assert (answer["degraded"], answer["degraded_reason"]) == (True, "tallies_lost")
    settle(stack)
    command(stack, "rebuild", "-w", client.name)
    answer = client.decide(payment("", "t-3"))
    assert (answer["degraded"], answer["hits"][0]["features"]) == (False, {"count": 3})
