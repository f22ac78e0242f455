"""What the API answers while a server is down, and that nothing is lost or doubled afterwards."""

import itertools

import pytest
from redis import Redis

from tests.support.pipeline import command, payment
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
    finally:
        stack.start("kafka")
    recover(client)
    assert client.decide(payment("", "t-1")) == problem["answer"]
    client.post("transactions", payment("", "t-2"), 202)
    assert_counted_once(stack, client, "t-1", "t-2")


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
