import os
import signal

import psutil
import psycopg
import pytest
import redis
from confluent_kafka import Consumer, KafkaException, Producer

from speculapro.base.errors import UserError
from speculapro.servers.kafka import start_builtin_kafka
from speculapro.servers.postgres import PostgresServer, start_postgres
from speculapro.servers.redis import start_redis
from tests.support.database import dba_url
from tests.support.stack import eventually, is_running


def kill(server):
    pid = server.pids[0]
    family = [pid, *(child.pid for child in psutil.Process(pid).children())]
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: not any(map(is_running, family)))


def client_of(server):
    if server.kind == "standalone":
        return redis.Redis.from_url(server.url)
    host, port = server.env["SP_REDIS_ADDRS"].split(",")[0].split(":")
    if server.kind == "cluster":
        return redis.RedisCluster(host, int(port))
    return redis.Sentinel([(host, int(port))]).master_for(server.env["SP_REDIS_SENTINEL_MASTER"])


@pytest.mark.parametrize(
    "mode", ["standalone", *(pytest.param(mode, marks=pytest.mark.slow) for mode in ("sentinel", "cluster"))]
)
def test_redis_keeps_its_data_across_a_stop(tmp_path, mode):
    keys = [f"key{n}" for n in range(20)]
    with start_redis(tmp_path, mode) as server:
        with client_of(server) as client:
            for key in keys:
                client.set(key, key)
        pids = server.pids
        server.stop()
        assert not any(map(is_running, pids))
        server.start()
        with client_of(server) as client:
            assert [client.get(key).decode() for key in keys] == keys
    assert list(tmp_path.iterdir()) == []


def test_postgres_recovers_from_a_kill_and_leaves_nothing(tmp_path):
    with start_postgres(tmp_path / "a directory with spaces") as server:
        with psycopg.connect(server.url) as conn:
            conn.execute("create table kept as select 7 as n")
        server.save()
        kill(server)
        successor = PostgresServer.find(server.directory).start()  # while the first is still a zombie
        with psycopg.connect(server.url) as conn:
            assert conn.execute("select n from kept").fetchall() == [(7,)]
        successor.stop()
        data = (server.directory / "postgres").resolve()
    assert not data.exists()
    assert list(server.directory.iterdir()) == []


def test_the_superuser_needs_its_password(postgres_url):
    with pytest.raises(psycopg.OperationalError, match="password"):
        psycopg.connect(dba_url(postgres_url), password="another")


@pytest.mark.parametrize(("start", "name"), [(start_redis, "redis"), (start_postgres, "postgres")])
def test_a_folder_that_is_not_ours_is_kept(tmp_path, start, name):
    (tmp_path / name).mkdir()
    (tmp_path / name / "thesis").touch()
    with pytest.raises(UserError, match="is in the way"):
        start(tmp_path)
    assert (tmp_path / name / "thesis").exists()


def test_the_built_in_broker_keeps_its_records_through_an_outage_and_its_port_through_a_kill(tmp_path):
    with start_builtin_kafka(tmp_path, {"payments": 64}) as server:
        config = {"bootstrap.servers": server.brokers, "log_level": 0}
        producer = Producer(config)
        producer.produce("payments", b"kept")
        assert producer.flush(30) == 0

        server.stop()
        with pytest.raises(KafkaException):
            Producer(config).list_topics(timeout=0.3)
        server.start()
        reading = {"group.id": "g", "group.protocol": "consumer", "auto.offset.reset": "earliest"}
        consumer = Consumer(config | reading)
        consumer.subscribe(["payments"])
        assert consumer.poll(30).value() == b"kept"
        consumer.close()

        kill(server)
        server.start()
        assert len(Producer(config).list_topics(timeout=30).topics["payments"].partitions) == 64
