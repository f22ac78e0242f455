"""Whatever breaks under traffic, the run ends with the undisturbed run's tallies, hits, alerts and records.

SP_TEST_SEED chooses other traffic.
"""

import asyncio
import json
import os
import signal
import time
from contextlib import closing

import pytest
import redis
from confluent_kafka.admin import AdminClient

from speculapro.consumer.decoding import REASONS
from speculapro.features.store import FeatureStore
from speculapro.records.normalise import Normaliser
from speculapro.records.wire import parse
from speculapro.services.kafka.admin import Admin, TopicMissing
from speculapro.services.kafka.config import client_config
from speculapro.services.postgres.connect import connect
from speculapro.services.redis import RedisClient
from speculapro.workspace import registry
from tests.chaos.recount import Recount
from tests.faults import traffic
from tests.faults.lossy_proxy import LossyProxy
from tests.faults.scenario import SEED
from tests.support.pipeline import command, drain, listing, payment, sql
from tests.support.stack import BROKER, eventually, is_running

pytestmark = [pytest.mark.slow, pytest.mark.kafka]

POINTS = (
    *("after-progress", "after-decode", "after-parties", "after-append", "after-tallies", "after-rules"),
    *("before-commit", "after-commit", "after-release"),
)


def wait_for_log(supervisor, text: str, times: int = 1) -> None:
    eventually(lambda: supervisor.log().count(text) >= times)


def wait_for_work(supervisor) -> None:
    before = supervisor.total("speculapro_records_total")
    eventually(lambda: supervisor.total("speculapro_records_total") > before)


def test_the_undisturbed_run_agrees_with_plain_sums(undisturbed):
    recount = Recount(traffic.records(SEED) + traffic.decisions(SEED) + traffic.probes())
    for external_id, values in undisturbed.tallies.items():
        expected = recount.hits[external_id, 0, "faults.probe"]
        assert values == {name: value for name, value in expected.items() if name != "subject"}
    assert len(undisturbed.tallies) == len(traffic.probes())
    assert len(undisturbed.hits) + len(undisturbed.tallies) == len(recount.hits)
    assert len(undisturbed.stored) == len(recount.stored) + len(recount.updates)
    assert len(undisturbed.alerts) > 20


@pytest.mark.parametrize("point", POINTS)
def test_a_worker_is_killed(run, undisturbed, point):
    with run.stream() as stream:
        with run.flowing():
            wait_for_work(stream)
            run.wire.trip(point)
        assert run.finish() == undisturbed
        assert stream.total("speculapro_worker_restarts_total", reason="exit") == 1


def test_a_persist_worker_is_killed_on_each_side_of_its_commit(run, undisturbed, persist_wire):
    with run.stream():
        with run.flowing():
            persist_wire.trip("before-commit")
            persist_wire.trip("after-commit")
        assert run.finish() == undisturbed


@pytest.mark.parametrize("point", ["after-parties", "after-tallies", "before-commit"])
def test_a_frozen_worker_wakes_after_losing_its_partitions(run, undisturbed, point):
    with run.stream(workers=2, SP_WORKER_TIMEOUT="30s") as stream:
        with run.flowing():
            wait_for_work(stream)
            frozen = run.wire.trip(point, signal.SIGSTOP)
            ends = Admin(run.stack.settings).end_offsets(run.stack.settings.topic, range(64))
            eventually(lambda: _stream_has_passed(run.stack, ends))
            os.kill(frozen, signal.SIGCONT)
        assert run.finish() == undisturbed
        eventually(
            lambda: all(s.value for s in stream.metrics() if s.name == "speculapro_consumer_partitions")
        )


def test_the_supervisor_is_killed(run, undisturbed):
    with run.flowing(), run.stream(workers=2) as first:
        wait_for_work(first)
        workers = first.worker_pids()
        first.process.kill()
        eventually(lambda: not any(map(is_running, workers)))
    with run.stream():
        assert run.finish() == undisturbed


def test_a_second_supervisor_joins_and_leaves(run, undisturbed):
    with run.stream() as first:
        with run.flowing():
            wait_for_work(first)
            with run.stream() as second:
                wait_for_work(second)
        assert run.finish() == undisturbed


@pytest.mark.parametrize("server", ["postgres", "redis", "kafka"])
def test_a_server_is_stopped_and_started(run, undisturbed, server):
    with run.stream() as stream:
        with run.flowing():
            wait_for_work(stream)
            run.stack.stop(server)
            try:
                eventually(lambda: stream.get("/readyz")[0] == 503)
                if server != "kafka":
                    wait_for_log(stream, "stream: batch failed, retrying", 2)
                assert stream.get("/healthz")[0] == 200
            finally:
                run.stack.start(server)
        assert run.finish() == undisturbed
        assert stream.total("speculapro_worker_restarts_total") == 0
        eventually(lambda: stream.get("/readyz")[0] == 200)


def test_redis_replies_are_lost_after_their_writes(run, undisturbed):
    with LossyProxy(run.stack.settings.redis.url) as proxy, run.stream(SP_REDIS_URL=proxy.url) as stream:
        with run.flowing():
            for name in ("claim", "append", "snapshot", "HDEL", "advance", "release"):
                wait_for_work(stream)
                proxy.lose_reply_to(name)
        assert run.finish() == undisturbed
        assert stream.total("speculapro_batch_retries_total") >= 5


def test_redis_runs_out_of_memory(run, undisturbed):
    with run.stream() as stream, closing(redis.Redis.from_url(run.stack.settings.redis.url)) as client:
        with run.flowing():
            wait_for_work(stream)
            client.config_set("maxmemory", 1)
            try:
                wait_for_log(stream, "maxmemory", 2)
            finally:
                client.config_set("maxmemory", 0)
        assert run.finish() == undisturbed


def test_a_grant_is_revoked(run, undisturbed):
    with run.stream() as stream:
        with run.flowing():
            wait_for_work(stream)
            sql(run.stack, "REVOKE INSERT ON hits FROM speculapro_system")
            try:
                wait_for_log(stream, "permission denied for table hits", 2)
            finally:
                sql(run.stack, "GRANT INSERT ON hits TO speculapro_system")
        assert run.finish() == undisturbed


def test_the_group_is_renamed(run, undisturbed):
    with run.stream() as stream, run.flowing():
        wait_for_work(stream)
    with run.stream(SP_STREAM_GROUP="renamed"):
        assert run.finish() == undisturbed


def test_an_outage_outlasts_the_replay_window(run, undisturbed):
    """One worker sleeps through it with a batch in hand, one dies mid-batch, and the group is renamed."""
    with run.stream(SP_WORKER_TIMEOUT="1h") as sleeper:
        first = [payload for _, payload in list(run.unsent)[:300]]
        run.wire.arm("after-parties", signal.SIGSTOP)
        run.send(300)
        frozen = run.wire.victim()
        with run.stream() as successor:
            drain(run.stack)
            run.wire.arm("after-tallies", signal.SIGSTOP)
            run.send(300)
            run.wire.victim()
            successor.process.kill()
        asyncio.run(_outlast_the_replay_window(run, first))
        sleeper.process.terminate()  # so that it wakes, tries its batch, and leaves the rest alone
        os.kill(frozen, signal.SIGCONT)
        wait_for_log(sleeper, "outlived its lease")
    with run.stream(SP_STREAM_GROUP="after-the-outage"):
        assert run.finish() == undisturbed


def test_unreadable_records_of_every_kind_are_mixed_in(run, undisturbed, persist):
    bad = _unreadable_payloads(run.name)
    for number, payload in enumerate(bad):
        place = 20 + number * 50
        run.unsent.insert(place, (run.unsent[place][0], payload))
    dead_before = len(listing(run.stack, "dead-letters", "list"))
    with run.stream() as stream:
        assert run.finish() == undisturbed
        eventually(lambda: stream.total("speculapro_records_unreadable_total") == len(bad))
        for reason in REASONS:
            assert stream.total("speculapro_records_unreadable_total", reason=reason)
            assert f"reason={reason}" in stream.log()
        assert stream.total("speculapro_batch_retries_total") == 0
    assert len(listing(run.stack, "dead-letters", "list")) == dead_before + len(bad)


@pytest.mark.skipif(BROKER != "apache", reason="the built-in broker cannot delete a topic")
def test_the_topic_is_recreated(run, undisturbed):
    settings = run.stack.settings
    with run.stream() as stream:
        run.send(700)
        run.drain()
        client = AdminClient(client_config(settings))
        client.delete_topics([settings.topic])[settings.topic].result()
        eventually(lambda: _is_missing(Admin(settings), settings.topic))
        command(run.stack, "migrate")
        run.reconnect()
        assert run.finish() == undisturbed
        assert "topic was recreated" in stream.log()


def _stream_has_passed(stack, ends: dict[int, int]) -> bool:
    partitions = listing(stack, "status", "--partitions")
    return all(row["next_offset"] >= ends[row["partition"]] for row in partitions)


def _is_missing(admin: Admin, topic: str) -> bool:
    try:
        return not admin.topic(topic)
    except TopicMissing:
        return True


async def _outlast_the_replay_window(run, payloads: list[bytes]) -> None:
    """Wait until Redis has forgotten these records. The window moves only while some writer releases."""
    settings = run.stack.settings
    async with await connect(settings.db_url) as conn:
        workspace = await registry.find(conn, run.name)
    normaliser = Normaliser(workspace, settings.hash_key)
    records = [normaliser.record(parse(payload), int(time.time() * 1000)) for payload in payloads]
    for record in records:
        record.customer = "someone else"  # a conflict for as long as the identity is remembered
    client = RedisClient(settings.redis)
    store = FeatureStore(client, 60)
    assert all(await store.conflicts(workspace, records))
    async with asyncio.timeout(240):
        while any(await store.conflicts(workspace, records)):
            await store.release(workspace, records)
            await asyncio.sleep(0.5)
    await client.close()


def _unreadable_payloads(tenant: str) -> list[bytes | None]:
    changes = [
        {"tenant": "nobody"},
        {"tenant": None},
        {"amount": None},
        {"amount": "-1"},
        {"amount": "NaN"},
        {"amount": "1e30"},
        {"currency": "USD"},
        {"direction": "sideways"},
        {"occurred_at": "2026-03-03T14:35:00"},
        {"occurred_at": "2226-03-03T14:35:00Z"},
        {"occurred_at": "0001-01-01T00:00:00+10:00"},
        {"customer_external_id": "c\0"},
        {"customer_external_id": os.urandom(2000).hex()},
        {"counterparty": {"name": "\ud800"}},
        {"attributes": {"note": "a\0b"}},
        {"attributes": {"score": float("nan")}},
        {"attributes": {"note": "x" * 300_000}},
    ]
    payloads = [json.dumps(payment(tenant, f"bad-{n}") | change).encode() for n, change in enumerate(changes)]
    nested = json.dumps(payment(tenant, "deep", attributes={"a": "HERE"})).replace(
        '"HERE"', "[" * 9000 + "]" * 9000
    )
    return [*payloads, nested.encode(), None, b"", b"[]", b"\xff\xfe{", payloads[0][:40]]
