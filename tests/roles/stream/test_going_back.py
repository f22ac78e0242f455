"""Servers that lose what they had acknowledged, under running workers."""

from contextlib import closing

import pytest
import redis
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from speculapro.services.kafka.config import client_config
from tests.support.backup import Backup
from tests.support.pipeline import command, create_workspace, drain, invoke, listing, payment, send, sql
from tests.support.stack import BROKER, eventually

pytestmark = [pytest.mark.slow, pytest.mark.kafka]
needs_apache = pytest.mark.skipif(BROKER != "apache", reason="the built-in broker lacks this")

RULE = """
id: test.count
features:
  own: {entity: customer, agg: count, window: 30d}
  shop: {entity: counterparty, agg: count, window: 30d}
when: features.own + features.shop > 0
"""
CUSTOMERS = 10


def pay(stack, name, numbers):
    shop = {"identifier": "shop"}
    times = {n: f"2026-03-03T{n // 60:02}:{n % 60:02}:00Z" for n in numbers}
    send(
        stack,
        [
            payment(name, f"t-{n}", f"c-{n % CUSTOMERS}", counterparty=shop, occurred_at=times[n])
            for n in numbers
        ],
    )
    drain(stack)


def hits(stack, name):
    return {int(hit["external_id"][2:]): hit for hit in listing(stack, "hits", "list", "-w", name)}


def assert_exact(stack, name, count, first=0):
    drain(stack)
    found = hits(stack, name)
    assert sorted(found) == list(range(count))
    for n in range(first, count):
        assert (found[n]["features"], found[n]["inexact"]) == ({"own": n // CUSTOMERS + 1, "shop": n + 1}, [])


def forget_identities(stack):
    """As the end of the replay window does."""
    with closing(redis.Redis.from_url(stack.settings.redis.url)) as client:
        client.delete(*client.keys("sp1:*:done?"))


def test_postgres_is_restored(new_stack):
    stack = new_stack()
    name = create_workspace(stack, RULE)
    with stack.supervisor(workers=2) as stream, stack.supervisor("persist") as persist:
        pay(stack, name, range(10))
        drain(stack, "persist")
        backup = Backup(stack, "postgres")
        pay(stack, name, range(10, 60))
        drain(stack, "persist")
        backup.restore()
        assert_exact(stack, name, 60)  # with no new record to stir the workers
        pay(stack, name, [60])
        assert_exact(stack, name, 61)
        drain(stack, "persist")
        assert sql(stack, "SELECT count(*), count(DISTINCT external_id) FROM records") == [(61, 61)]
        assert [
            alert["hit_count"] for alert in listing(stack, "alerts", "list", "-w", name, "--subject", "c-0")
        ] == [7]
        for role in (stream, persist):
            assert "PostgreSQL has gone back in time" in role.log()
            eventually(lambda role=role: role.total("speculapro_rollbacks_total", server="postgres"))


@pytest.mark.parametrize("rebuilt", [False, True])
def test_postgres_is_restored_from_before_the_replay_window(new_stack, rebuilt):
    stack = new_stack()
    name = create_workspace(stack, RULE)
    with stack.supervisor(), stack.supervisor("persist"):
        pay(stack, name, range(10))
        drain(stack, "persist")
        backup = Backup(stack, "postgres")
        pay(stack, name, range(10, 100))
    forget_identities(stack)
    backup.restore()
    if rebuilt:
        command(stack, "rebuild", "-w", name)
    with stack.supervisor():
        pay(stack, name, range(100, 110))
        assert_exact(stack, name, 110, first=0 if rebuilt else 100)
    for n, hit in hits(stack, name).items():
        assert hit["features"]["own"] == n // CUSTOMERS + 1
        assert hit["features"]["shop"] == n + 1 or hit["inexact"] == ["shop"]


def test_redis_loses_its_last_writes(new_stack):
    stack = new_stack()
    name = create_workspace(stack, RULE)
    with stack.supervisor(workers=2) as stream:
        pay(stack, name, range(10))
        backup = Backup(stack, "redis")
        pay(stack, name, range(10, 60))
        backup.restore()
        pay(stack, name, range(60, 80))
        assert_exact(stack, name, 80)
        eventually(lambda: stream.total("speculapro_records_recounted_total") >= 50)
        assert stream.total("speculapro_rollbacks_total", server="redis")
        assert stream.total("speculapro_feature_store_emptied") == 0


@pytest.mark.parametrize("rebuilt", [False, True])
def test_redis_loses_its_last_writes_while_no_worker_runs(new_stack, rebuilt):
    stack = new_stack()
    name = create_workspace(stack, RULE)
    with stack.supervisor(), stack.supervisor("persist"):
        pay(stack, name, range(10))
        backup = Backup(stack, "redis")
        pay(stack, name, range(10, 60))
        drain(stack, "persist")
    backup.restore()
    assert "Redis has lost its last writes" in invoke(stack, "doctor").stdout
    if rebuilt:
        command(stack, "rebuild", "-w", name)
        forget_identities(stack)
    with stack.supervisor():
        pay(stack, name, range(60, 70))
        assert_exact(stack, name, 70)
    assert "Redis is not behind" in invoke(stack, "doctor").stdout


def test_sentinel_is_failed_over_by_hand_to_a_replica_that_lags(new_stack):
    stack = new_stack(redis="sentinel")
    name, settings = create_workspace(stack, RULE), stack.settings.redis
    sentinel = redis.Sentinel(settings.addrs, protocol=2)
    with (
        stack.supervisor(workers=2) as stream,
        closing(sentinel.master_for(settings.sentinel_master)) as primary,
    ):
        pay(stack, name, range(10))
        primary.set("last write", 1)
        assert primary.wait(1, 9000) == 1
        primary.execute_command("ACL", "SETUSER", "default", "-psync", "-sync")
        primary.client_kill_filter(_type="replica")
        pay(stack, name, range(10, 40))
        sentinel.sentinels[0].sentinel_failover(settings.sentinel_master)
        for start in range(40, 80, 10):
            pay(stack, name, range(start, start + 10))
        eventually(lambda: stream.total("speculapro_records_recounted_total") >= 30)
        pay(stack, name, range(80, 90))
        assert_exact(stack, name, 90)


def assert_needs_a_rebuild(stack, stream, name):
    pay(stack, name, [60])
    assert hits(stack, name)[60]["inexact"] == ["own", "shop"]
    eventually(lambda: stream.total("speculapro_feature_store_emptied", workspace=name) == 1)
    # Just after a restart, a check of Redis may fail by itself, which makes doctor skip this one.
    eventually(lambda: print(found := invoke(stack, "doctor").stdout) or f"rebuild -w {name}" in found)
    drain(stack, "persist")
    command(stack, "rebuild", "-w", name)
    pay(stack, name, range(61, 70))
    assert_exact(stack, name, 70, first=61)


def test_one_shard_of_a_cluster_loses_its_last_writes(new_stack):
    stack = new_stack(redis="cluster")
    name = create_workspace(stack, RULE)
    with stack.supervisor() as stream, stack.supervisor("persist"):
        pay(stack, name, range(10))
        backup = Backup(stack, "redis")
        pay(stack, name, range(10, 60))
        backup.restore("redis-2")
        assert_needs_a_rebuild(stack, stream, name)


@needs_apache
def test_redis_loses_records_that_kafka_no_longer_has(new_stack):
    stack = new_stack()
    name = create_workspace(stack, RULE)
    with stack.supervisor() as stream, stack.supervisor("persist"):
        pay(stack, name, range(10))
        backup = Backup(stack, "redis")
        pay(stack, name, range(10, 60))
        drain(stack, "persist")
        trim(stack)
        backup.restore()
        assert_needs_a_rebuild(stack, stream, name)


def trim(stack):
    client = AdminClient(client_config(stack.settings))
    for deletion in client.delete_records(
        [TopicPartition(stack.settings.topic, n, -1) for n in range(64)]
    ).values():
        deletion.result()


def test_a_cluster_is_resharded_under_traffic(new_stack):
    stack = new_stack(redis="cluster")
    name = create_workspace(stack, RULE)
    nodes = [redis.Redis(*address, protocol=2) for address in stack.settings.redis.addrs]
    source, target = nodes[:2]
    source_id, target_id = (node.execute_command("CLUSTER", "MYID") for node in (source, target))
    with stack.supervisor() as stream:
        pay(stack, name, range(100))
        slots = {redis.crc.key_slot(key) for key in source.keys("sp1:*")}

        def move_keys(share):
            for slot in slots:
                keys = source.execute_command("CLUSTER", "GETKEYSINSLOT", slot, 10_000)
                if keys := keys[: round(len(keys) * share)]:
                    source.migrate(*stack.settings.redis.addrs[1], keys, 0, 5000)

        for slot in slots:
            target.execute_command("CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
            source.execute_command("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
        move_keys(0.5)
        shop = {"identifier": "shop"}
        at = "2026-03-03T01:40:00Z"
        send(stack, [payment(name, "t-100", "c-0", counterparty=shop, occurred_at=at)])
        eventually(lambda: stream.total("speculapro_batch_retries_total") or 100 in hits(stack, name))
        move_keys(1)
        for slot in slots:
            for node in (target, source, nodes[2]):
                node.execute_command("CLUSTER", "SETSLOT", slot, "NODE", target_id)
        pay(stack, name, range(101, 130))
        assert_exact(stack, name, 130)
        assert not source.keys("sp1:*")
