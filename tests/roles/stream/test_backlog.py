"""A backlog, or a file sent to running workers, gets a backtest's hits on shared entities too."""

import os
import signal
from datetime import UTC, datetime, timedelta

import pytest

from tests.roles.stream import schemes
from tests.support.pipeline import command, create_workspace, drain, listing, payment, send, wait_until_shared
from tests.support.stack import BROKER, StackUnderTest, eventually

pytestmark = [pytest.mark.slow, pytest.mark.kafka]
SCHEMES = 30
RECORDS = int(os.environ.get("SP_TEST_RECORDS") or (60_000 if BROKER == "apache" else 20_000))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with StackUnderTest(tmp_path_factory.mktemp("backlog")).up(kafka=BROKER, durable=False) as stack:
        yield stack


@pytest.fixture(scope="module")
def records():
    return schemes.traffic(1, RECORDS, SCHEMES, timedelta(days=3))


@pytest.fixture(scope="module")
def expected(site, records):
    hits = schemes.backtest(site, records)
    assert len(schemes.caught(hits)) == SCHEMES
    return hits


def assert_as_backtest(site, name, expected):
    drain(site, timeout_s=400)
    hits = listing(site, "hits", "list", "-w", name)
    found = schemes.values(hits)
    print(f"{len(found & expected)} of {len(expected)} hits, and {len(found - expected)} others")
    assert schemes.caught(found) == schemes.caught(expected)
    assert len(found & expected) >= 0.99 * len(expected)
    assert len(found - expected) <= 0.01 * len(expected)
    assert sum(bool(hit["inexact"]) for hit in hits) <= 0.01 * len(expected)


def for_workspace(name, records):
    return (record | {"tenant": name} for record in records)


@pytest.mark.parametrize("workers", [1, 2, 3])
def test_a_backlog(site, records, expected, workers):
    name = create_workspace(site, schemes.RULES)
    send(site, for_workspace(name, records))
    with site.supervisor(workers=workers):
        assert_as_backtest(site, name, expected)


@pytest.mark.parametrize("workers", [1, 2, 3])
def test_a_file_sent_to_running_workers(site, records, expected, workers):
    name = create_workspace(site, schemes.RULES)
    with site.supervisor(workers=workers) as stream:
        wait_until_shared(stream, workers)
        command(site, "ingest", schemes.write(site, name, records), "-w", name)
        assert_as_backtest(site, name, expected)


def test_two_hours_up_to_now_of_workspaces_side_by_side_and_then_of_another(site):
    records = schemes.traffic(2, 5000, 12, timedelta(hours=2), datetime.now(UTC))
    expected = schemes.backtest(site, records)
    *together, after = names = [create_workspace(site, schemes.RULES) for _ in range(4)]
    send(site, (record | {"tenant": name} for record in records for name in together))
    send(site, for_workspace(after, records))
    with site.supervisor(workers=3, SP_STREAM_BATCH_MAX="500"):
        for name in names:
            assert_as_backtest(site, name, expected)


def test_hits_from_a_file_are_explained(new_stack):
    site = new_stack()  # or the persister would first store every other test's records
    name = create_workspace(site, schemes.RULES)
    records = schemes.traffic(3, 2000, 2, timedelta(hours=12))
    # On a busy machine a new broker can take longer than the usual wait to get all of a file's partitions.
    with site.supervisor(workers=2, SP_STREAM_SETTLE="5s"), site.supervisor("persist"):
        command(site, "ingest", schemes.write(site, name, records), "-w", name)
        drain(site)
        drain(site, "persist")
    hits = [hit["id"] for hit in listing(site, "hits", "list", "-w", name)]
    explained = listing(site, "hits", "explain", *hits, "-w", name)
    assert len(explained) == len(hits) > 10
    assert all(each["reconciled"] for each in explained)


def test_a_stuck_worker_holds_the_others_for_a_while_and_their_hits_say_so(site):
    rule = """
id: test.shared
features:
  own: {entity: customer, agg: count, window: 1h}
  shared: {entity: counterparty, agg: count, window: 1h}
when: features.own + features.shared > 0
"""
    name = create_workspace(site, rule)
    shop = {"counterparty": {"identifier": "shop"}}
    env = {"SP_STREAM_ORDER_WAIT": "2s", "SP_WORKER_TIMEOUT": "1h"}
    env |= (
        {"SP_KAFKA_GROUP_PROTOCOL": "classic", "SP_KAFKA_SESSION_TIMEOUT": "5m"} if BROKER == "apache" else {}
    )
    with site.supervisor(workers=2, **env) as stream:
        wait_until_shared(stream, 2)
        drain(site)
        stuck = stream.worker_pids()[0]
        os.kill(stuck, signal.SIGSTOP)
        try:
            send(site, [payment(name, f"t-{n}", f"c-{n}", **shop) for n in range(100)])
            early = eventually(lambda: listing(site, "hits", "list", "-w", name))
        finally:
            os.kill(stuck, signal.SIGCONT)
        assert early[0]["inexact"] == ["shared"]
        drain(site)
        assert len(listing(site, "hits", "list", "-w", name)) == 100
        assert "going on without partitions that are behind" in stream.log()
        eventually(lambda: stream.total("speculapro_readings_inexact_total") > 0)
