"""Decisions while the stream has yet to read what they would need."""

from contextlib import closing

import pytest
from redis import Redis

from tests.support.backup import Backup
from tests.support.pipeline import drain, listing, payment, send
from tests.support.stack import eventually
from tests.support.writers import Client

pytestmark = [pytest.mark.kafka, pytest.mark.slow]

COUNT = """
id: test.count
realtime: true
features: {count: {entity: customer, agg: count, window: 24h}}
when: features.count >= 1
"""


def hits(stack, client):
    drain(stack)
    found = listing(stack, "hits", "list", "-w", client.name)
    return {hit["external_id"]: (hit["features"]["count"], hit["inexact"]) for hit in found}


def full_answer(client, record):
    return eventually(lambda: not (answer := client.decide(record))["degraded"] and answer)


def test_what_a_decision_read_without_the_backlog_or_the_tallies_is_marked(new_stack):
    stack = new_stack(kafka="builtin")
    with stack.supervisor("api", SP_DECISION_DEADLINE="5s") as api:
        client = Client(stack, COUNT, api)
        send(stack, [payment(client.name, "waiting")])
        full_answer(client, payment("", "early"))
        with stack.supervisor():
            assert hits(stack, client)["early"] == (1, ["count"])
            full_answer(client, payment("", "live"))
            assert hits(stack, client)["live"] == (3, [])
            with closing(Redis.from_url(stack.settings.redis.url)) as redis:
                redis.delete(*redis.keys("sp1:*:1:*"))
            assert client.decide(payment("", "emptied"))["degraded_reason"] == "tallies_lost"
            assert hits(stack, client)["emptied"] == (1, ["count"])


def test_no_decision_does_without_a_payment_that_only_the_api_had_counted_and_redis_lost(new_stack):
    stack = new_stack(kafka="builtin")
    with stack.supervisor("api", SP_DECISION_DEADLINE="5s") as api:
        client = Client(stack, COUNT, api)
        with stack.supervisor():
            full_answer(client, payment("", "t-1"))
            drain(stack)
            backup = Backup(stack, "redis")
        full_answer(client, payment("", "t-2"))
        backup.restore()
        eventually(lambda: "the stream has yet to tally" in api.log())
        assert client.decide(payment("", "t-3"))["degraded_reason"] == "redis"
        with stack.supervisor():
            assert full_answer(client, payment("", "t-3"))["hits"][0]["features"] == {"count": 3}
