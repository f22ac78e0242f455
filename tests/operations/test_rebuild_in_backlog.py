"""A rebuild switches generations while workers have counted batches that they have yet to commit."""

import os
import signal
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.pipeline import command, create_workspace, listing, payment, send, wait_until_shared
from tests.support.stack import eventually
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


def pay_shop(stack, name: str, numbers: range, start=START, customers=CUSTOMERS) -> None:
    shop = {"direction": "out", "counterparty": {"identifier": "shop"}}
    times = {n: (start + timedelta(seconds=n / 50)).isoformat() for n in numbers}
    send(stack, [payment(name, str(n), f"c-{n % customers}", occurred_at=times[n], **shop) for n in numbers])


@contextmanager
def rebuilt_while_stopped(stack, name: str, point: str, then: signal.Signals, *backlog):
    stack.wire.arm(point, signal.SIGSTOP)
    pay_shop(stack, name, *backlog)
    stopped = stack.wire.victim()
    try:
        command(stack, "rebuild", "-w", name)
        yield
    finally:
        os.kill(stopped, then)
    settle(stack)


def hits_of(stack, name: str) -> list[dict]:
    return sorted(listing(stack, "hits", "list", "-w", name), key=lambda hit: int(hit["external_id"]))


def test_a_live_record_is_marked_while_another_worker_has_rows_in_the_old_generation(stack):
    name, earlier = create_workspace(stack, COUNTS), datetime.now(UTC) - timedelta(hours=2)
    with rebuilt_while_stopped(stack, name, "after-tallies", signal.SIGCONT, range(60), earlier, 20):
        pay_shop(stack, name, range(60, 66), datetime.now(UTC), 66)
        eventually(lambda: any(int(hit["external_id"]) >= 60 for hit in hits_of(stack, name)))
    assert [bool(hit["inexact"]) or hit["features"]["shop"] > 60 for hit in hits_of(stack, name)[60:]] == [
        True
    ] * 6


@pytest.mark.parametrize(
    ("point", "then"), [("after-append", signal.SIGCONT), ("after-commit", signal.SIGKILL)]
)
def test_each_value_is_right_or_marked(stack, point, then):
    name = create_workspace(stack, COUNTS)
    with rebuilt_while_stopped(stack, name, point, then, range(BACKLOG)):
        pass
    pay_shop(stack, name, range(BACKLOG, BACKLOG + 20))
    settle(stack)
    hits = hits_of(stack, name)
    assert [hit["features"]["own"] for hit in hits] == [n // CUSTOMERS + 1 for n in range(BACKLOG + 20)]
    unmarked = {n: hit["features"]["shop"] for n, hit in enumerate(hits) if not hit["inexact"]}
    assert unmarked == {n: n + 1 for n in unmarked}
    assert unmarked.keys() >= set(range(BACKLOG, BACKLOG + 20))
