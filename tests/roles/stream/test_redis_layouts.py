"""The stream role on Sentinel and on Cluster."""

import os
import signal
from contextlib import closing

import pytest
import redis

from tests.support.pipeline import create_workspace, drain, listing, payment, send

pytestmark = [pytest.mark.slow, pytest.mark.kafka]

RULE = (
    "{id: test.count, features: {seen: {entity: customer, agg: count, window: 30d}}, when: features.seen > 1}"
)


@pytest.mark.parametrize("layout", ["sentinel", "cluster"])
def test_counting_goes_on_after_the_servers_are_disturbed(new_stack, layout):
    stack = new_stack(kafka="builtin", redis=layout)
    name = create_workspace(stack, RULE)
    with stack.supervisor() as stream:
        send(stack, [payment(name, f"a-{n}", f"c-{n}") for n in range(100)])
        drain(stack)
        if layout == "sentinel":
            with closing(
                redis.Sentinel(stack.settings.redis.addrs).master_for(stack.settings.redis.sentinel_master)
            ) as primary:
                primary.set("last write", 1)
                assert primary.wait(1, 4000) == 1
            os.kill(stack.servers["redis"].pids[0], signal.SIGKILL)
        else:
            stack.stop("redis")
            stack.start("redis")
        send(stack, [payment(name, f"b-{n}", f"c-{n}") for n in range(100)])
        drain(stack)
        assert stream.total("speculapro_feature_store_emptied") == 0
    hits = listing(stack, "hits", "list", "-w", name)
    assert {hit["external_id"]: hit["features"]["seen"] for hit in hits} == {f"b-{n}": 2 for n in range(100)}
