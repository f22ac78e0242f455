"""Standalone, Sentinel and Cluster, on Valkey and on Redis 7."""

import os
import signal
from contextlib import suppress

import pytest
import redis

from speculapro.base.settings import RedisSettings
from speculapro.features.definitions import define
from speculapro.features.plan import Plan
from speculapro.servers.process import wait_until
from speculapro.servers.redis import start_redis
from speculapro.services.redis import REDIS_ERRORS
from tests.features.harness import EAGER, new_workspace, record
from tests.support.writers import frozen

SHOP = define(entity="counterparty", agg="count", window="7d")


def settings_of(server):
    addresses = [each.split(":") for each in server.env.get("SP_REDIS_ADDRS", "").split(",") if each]
    return RedisSettings(
        mode=server.env["SP_REDIS_MODE"],
        url=server.env.get("SP_REDIS_URL", ""),
        addrs=tuple((host, int(port)) for host, port in addresses),
        sentinel_master=server.env.get("SP_REDIS_SENTINEL_MASTER", ""),
    )


def primaries(settings):
    if settings.mode == "standalone":
        return [redis.Redis.from_url(settings.url)]
    if settings.mode == "sentinel":
        return [redis.Redis(*redis.Sentinel(settings.addrs).discover_master(settings.sentinel_master))]
    return [redis.Redis(*address) for address in settings.addrs]


def pay_until_it_works(writer, plan):
    """Forty payments to one shop, retried as a worker would. Returns the shop's counts."""
    records, found = [record(customer=f"c-{n}", other="shop") for n in range(40)], []

    def attempt():
        with suppress(*REDIS_ERRORS):
            values = writer.values(plan, records)
            writer.run(writer.redis.confirm_primary())
            writer.release(plan, records)
            found.extend(count for [count] in values)
        return bool(found)

    wait_until(attempt, "the store to take a batch")
    return found


@pytest.mark.parametrize("mode", ["standalone", "sentinel", "cluster"])
@pytest.mark.parametrize("flavour", ["valkey", "redis"])
@pytest.mark.slow
def test_counts_go_on_after_flushed_scripts_and_a_killed_primary(new_writer, tmp_path, mode, flavour):
    with start_redis(tmp_path, mode, flavour) as server:
        settings, plan = settings_of(server), Plan(new_workspace(), [SHOP])
        writer = new_writer(settings, limits=EAGER)
        writer.run(writer.store.mark_present(plan.workspace))
        assert writer.values(plan, [record(other="shop") for _ in range(40)]) == [[n] for n in range(1, 41)]
        assert writer.run(writer.redis.warnings()) == []

        primaries(settings)[-1].script_flush()
        assert writer.values(plan, [record(customer=f"c-{n}", other="shop") for n in range(40)])[-1] == [80]

        if mode == "sentinel":
            primaries(settings)[0].pipeline(transaction=False).set("sync", 1, ex=9).wait(1, 5000).execute()
        os.kill(server.pids[0], signal.SIGKILL)
        with pytest.raises(REDIS_ERRORS):
            writer.run(writer.store.is_present(plan.workspace))
        if mode != "sentinel":
            server.stop()
            server.start()
        assert pay_until_it_works(writer, plan) == list(range(81, 121))

        assert writer.run(writer.store.is_present(plan.workspace))
        assert all(node.dbsize() for node in primaries(settings))
        writer.run(writer.store.drop(plan.workspace))
        assert not any(node.keys("sp1:*") for node in primaries(settings))
        assert not writer.run(writer.store.is_present(plan.workspace))


@pytest.mark.slow
def test_a_batch_written_to_a_demoted_primary_is_not_confirmed(new_writer, tmp_path):
    with start_redis(tmp_path, "sentinel") as server:
        settings, plan = settings_of(server), Plan(new_workspace(), [SHOP])
        writer, sentinel = new_writer(settings), redis.Redis(*settings.addrs[0], protocol=2)
        assert pay_until_it_works(writer, plan)[-1] == 40
        before = sentinel.sentinel_master(settings.sentinel_master)["port"]
        sentinel.sentinel_failover(settings.sentinel_master)
        wait_until(
            lambda: sentinel.sentinel_master(settings.sentinel_master)["port"] != before, "the failover"
        )
        assert pay_until_it_works(writer, plan)[-1] == 80
        assert pay_until_it_works(new_writer(settings), plan)[-1] == 120


def test_start_up_warns_of_eviction_and_of_no_persistence(new_writer, tmp_path):
    with start_redis(tmp_path, persistent=False) as server:
        redis.Redis.from_url(server.url).config_set("maxmemory-policy", "volatile-lru")
        writer = new_writer(settings_of(server))
        evicting, volatile = writer.run(writer.redis.warnings())
    assert "volatile-lru" in evicting
    assert "appendonly" in volatile


def test_a_password_and_a_database_number_are_used(new_writer, tmp_path):
    with start_redis(tmp_path, persistent=False) as server:
        redis.Redis.from_url(server.url).config_set("requirepass", "p@ss")
        url, plan = server.url.removesuffix("0") + "3", Plan(new_workspace(), [SHOP])
        with pytest.raises(REDIS_ERRORS):
            new_writer(RedisSettings(url=url)).apply(plan, [record()])
        for settings in (
            RedisSettings(url=url, password="p@ss"),
            RedisSettings(url=url.replace("//", "//:p%40ss@")),
        ):
            [values] = new_writer(settings).values(plan, [record(other="shop")])
        assert values == [2]
        assert list(redis.Redis.from_url(url, password="p@ss").info("keyspace")) == ["db3"]


def test_a_trip_that_times_out_leaves_no_reply_for_the_next(new_writer, tmp_path, monkeypatch):
    with start_redis(tmp_path, persistent=False) as server:
        monkeypatch.setattr("speculapro.services.redis._TIMEOUT_S", 2)
        writer = new_writer(settings_of(server))
        writer.run(writer.redis.ping())
        with frozen(server.pids), pytest.raises(redis.TimeoutError):
            writer.run(writer.redis.run([("ECHO", "late")]))
        assert writer.run(writer.redis.run([("ECHO", "next")])) == [b"next"]


@pytest.mark.parametrize("one_by_one", [False, True])
def test_rows_that_an_acl_refused_are_counted_once_it_allows_them(new_writer, tmp_path, one_by_one):
    with start_redis(tmp_path, persistent=False) as server, redis.Redis.from_url(server.url) as admin:
        writer, plan = new_writer(settings_of(server)), Plan(new_workspace(), [SHOP])
        refused = [record(other="shop")]
        admin.execute_command("ACL SETUSER default -append")
        with pytest.raises(REDIS_ERRORS):
            writer.apply(plan, refused, settle_later=one_by_one)
        admin.execute_command("ACL SETUSER default +append")
        assert writer.values(plan, [*refused, record(other="shop")]) == [[1], [2]]
