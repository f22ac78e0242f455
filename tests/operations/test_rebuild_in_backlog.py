"""A rebuild switches generations while workers have counted batches that they have yet to commit."""

import os
import signal
from datetime import timedelta

import pytest

from tests.support.pipeline import command, create_workspace, listing, payment, send, wait_until_shared
from tests.support.tripwire import Tripwire
from tests.support.writers import START, running, settle

pytestmark = [pytest.mark.kafka, pytest.mark.slow]

COUNTS = """
id: test.counts
action: tag
features:
  own: {entity: customer, agg: count, window: 24h}
  shop: {entity: counterparty, agg: count, window: 24h}
when: features.own + features.shop > 0
"""
CUSTOMERS, BACKLOG = 6, 600


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with running(tmp_path_factory, "persist") as stack:
        stack.wire = Tripwire(stack.directory)
        settings = {"SP_STREAM_BATCH_MAX": "10", "SP_STREAM_SETTLE": "2s"}  # a busy broker can outlast 0.5 s
        with stack.supervisor(workers=2, **settings, **stack.wire.env) as stream:
            wait_until_shared(stream, 2)
            yield stack


def pay_shop(stack, name: str, numbers: range) -> None:
    shop = {"direction": "out", "counterparty": {"identifier": "shop"}}
    times = {n: (START + timedelta(seconds=n)).isoformat() for n in numbers}
    send(stack, [payment(name, str(n), f"c-{n % CUSTOMERS}", occurred_at=times[n], **shop) for n in numbers])


@pytest.mark.parametrize("point", ["after-append", "after-tallies"])
def test_each_value_is_right_or_marked(stack, point):
    name = create_workspace(stack, COUNTS)
    stack.wire.arm(point, signal.SIGSTOP)
    pay_shop(stack, name, range(BACKLOG))
    stopped = stack.wire.victim()
    try:
        command(stack, "rebuild", "-w", name)
    finally:
        os.kill(stopped, signal.SIGCONT)
    settle(stack)
    pay_shop(stack, name, range(BACKLOG, BACKLOG + 20))
    settle(stack)
    hits = sorted(listing(stack, "hits", "list", "-w", name), key=lambda hit: int(hit["external_id"]))
    assert [hit["features"]["own"] for hit in hits] == [n // CUSTOMERS + 1 for n in range(BACKLOG + 20)]
    unmarked = {n: hit["features"]["shop"] for n, hit in enumerate(hits) if not hit["inexact"]}
    assert unmarked == {n: n + 1 for n in unmarked}
    assert unmarked.keys() >= set(range(BACKLOG, BACKLOG + 20))
