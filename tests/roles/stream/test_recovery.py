"""Demoted servers: a worker that is stuck says so, and goes on without a restart."""

from contextlib import closing
from urllib.parse import urlsplit

import pytest
import redis

from speculapro.servers.redis import start_redis
from tests.faults.lossy_proxy import LossyProxy
from tests.support.pipeline import create_workspace, drain, invoke, listing, payment, send
from tests.support.stack import eventually

pytestmark = [pytest.mark.slow, pytest.mark.kafka]

RULE = (
    "{id: test.count, features: {seen: {entity: customer, agg: count, window: 30d}}, when: features.seen > 0}"
)


def counts(stack, name):
    drain(stack)
    return [hit["features"]["seen"] for hit in listing(stack, "hits", "list", "-w", name)]


def test_a_demoted_redis_is_left_for_the_primary_that_its_address_now_leads_to(new_stack, tmp_path):
    stack = new_stack(kafka="builtin")
    name = create_workspace(stack, RULE)
    with (
        start_redis(tmp_path) as second,
        LossyProxy(stack.settings.redis.url) as address,
        closing(redis.Redis.from_url(stack.settings.redis.url)) as old,
        closing(redis.Redis.from_url(second.url)) as new,
        stack.supervisor(SP_REDIS_URL=address.url) as stream,
    ):
        old.config_set("repl-diskless-sync-delay", 0)
        new.replicaof(*address.target)
        send(stack, [payment(name, "t-1")])
        drain(stack)
        eventually(lambda: old.set("last write", 1) and old.wait(1, 1000))
        new.replicaof("NO", "ONE")
        promoted = ("127.0.0.1", urlsplit(second.url).port)
        old.replicaof(*promoted)
        eventually(lambda: stream.get("/readyz")[0] == 503)  # with no traffic
        assert "read only" in invoke(stack, "doctor").stdout.replace("-", " ").lower()
        address.target = promoted  # open sockets stay with the old one
        send(stack, [payment(name, "t-2")])
        assert counts(stack, name) == [1, 2]
        eventually(lambda: stream.get("/readyz")[0] == 200)
        assert stream.total("speculapro_worker_restarts_total") == 0
