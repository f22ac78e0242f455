"""The stream role on a shared stack, through a real supervisor."""

import re
from contextlib import closing

import pytest
import redis
from confluent_kafka import Consumer, Producer, TopicPartition, murmur2
from confluent_kafka.admin import AdminClient

from speculapro.services.kafka.admin import Admin
from speculapro.services.kafka.config import client_config, consumer_config
from speculapro.services.kafka.producer import producer_config
from tests.support.pipeline import (
    as_message,
    command,
    create_workspace,
    drain,
    invoke,
    listing,
    payment,
    send,
    sql,
)
from tests.support.stack import BROKER, eventually

pytestmark = pytest.mark.kafka
needs_apache = pytest.mark.skipif(BROKER != "apache", reason="the built-in broker lacks this")

COUNTING = """
id: test.count
features: {seen: {entity: customer, agg: count, window: 30d}}
when: features.seen > 0
"""
READS_EVERYTHING = """
id: test.everything
scope: counterparty
features:
  spread: {entity: customer, agg: stddev, window: 180d}
  total: {entity: account, agg: sum, window: this_week}
when: >-
  features.spread + features.total + txn.original_amount + txn.kmh_from_last >= 0.0
  && size(txn.attributes) + size(counterparty.name) + size(txn.type) + txn.hour >= 0
"""
LONG = "".join(chr(0x1F300 + number * 7 % 700) for number in range(256))
EDGES = [
    {"occurred_at": "1970-01-01T00:00:00Z"},
    {"amount": "0"},
    {"amount": "1e-9"},
    {"amount": "10000000000000"},
    {"amount": "0.00000001", "currency": "BTC", "base_amount": 1},
    {"external_id": LONG, "customer_external_id": LONG, "account_external_id": LONG, "type": LONG[:128]},
    {"counterparty": {"identifier": LONG, "provider": LONG, "name": LONG * 4}},
    {"counterparty": {"name": "'); DROP TABLE hits; -- \\u0000 %s {a} \x1b[2J"}},
    {"attributes": {"big": 2**63 - 1, "huge": 1e308, "": None, "nested": {"a": [1, "\\u0000", {}]}}},
    {"location": {"lat": 90, "lon": -180}},
    {"location": {"lat": -90, "lon": 180}, "ip": "not an address"},
]


def counts(stack, name: str) -> dict[str, int]:
    drain(stack)
    return {hit["external_id"]: hit["features"]["seen"] for hit in listing(stack, "hits", "list", "-w", name)}


def payments(name: str, numbers) -> list[dict]:
    return [payment(name, f"t-{number}") for number in numbers]


def in_order(count: int) -> dict[str, int]:
    return {f"t-{number}": number + 1 for number in range(count)}


def partition_of(name: str) -> int:
    return murmur2(f"{name}:c-1".encode(), 64)


def group_offset(stack, partition: int) -> int:
    with closing(Consumer(consumer_config(stack.settings, stack.settings.stream_group))) as reader:
        return reader.committed([TopicPartition(stack.settings.topic, partition)], timeout=30)[0].offset


class TestRunning:
    @pytest.fixture(scope="class")
    @classmethod
    def stream(cls, stack):
        with stack.supervisor() as supervisor:
            yield supervisor

    def test_records_become_hits_and_one_alert_and_are_acknowledged(self, stack, stream):
        name = create_workspace(stack, COUNTING)
        send(stack, payments(name, [0, 1, 1, 2]))
        assert counts(stack, name) == in_order(3)
        assert [alert["hit_count"] for alert in listing(stack, "alerts", "list", "-w", name)] == [3]
        eventually(lambda: stream.total("speculapro_hits_total", workspace=name) == 3)
        assert stream.total("speculapro_alerts_total", workspace=name) == 1
        assert (
            'level=INFO msg="stream evaluator started" stream_worker=0 topic=sp.txn.ingested' in stream.log()
        )
        assert f'level=INFO msg="stream: rules loaded" tenant={name} rules=1' in stream.log()
        partition = partition_of(name)
        end = Admin(stack.settings).end_offsets(stack.settings.topic, [partition])[partition]
        eventually(lambda: group_offset(stack, partition) == end)
        folded = "SELECT sum(amount) FROM counts c JOIN workspaces w ON w.id = workspace_id WHERE w.name = %s"
        eventually(lambda: sql(stack, f"{folded} AND c.name = 'hits'", name) == [(3,)])

    def test_a_known_identity_with_another_amount_counts_nothing_and_is_reported(self, stack, stream):
        name = create_workspace(stack, COUNTING)
        send(stack, payments(name, [0]))
        drain(stack)
        send(stack, [payment(name, "t-0", amount="99"), payment(name, "t-1")])
        assert counts(stack, name) == in_order(2)
        eventually(lambda: f'msg="stream: duplicate record" tenant={name} external_id=t-0' in stream.log())

    def test_an_unknown_workspace_is_looked_up_again(self, stack, stream):
        name = create_workspace(stack) + "-later"
        send(stack, payments(name, [0]))
        drain(stack)
        eventually(lambda: stream.total("speculapro_records_unreadable_total", reason="unknown_workspace"))
        command(stack, "workspace", "create", name, "--currency", "GHS")
        send(stack, payments(name, [1]))
        eventually(lambda: f'rules loaded" tenant={name} rules=0' in stream.log())

    def test_a_record_sent_just_after_a_change_is_evaluated_with_it(self, stack, stream):
        name = create_workspace(stack, "id: test.listed\nwhen: txn.external_id in lists.watched\n")
        for number in range(5):
            command(stack, "lists", "add", "watched", f"t-{number}", "-w", name)
            send(stack, payments(name, [number]))
            drain(stack)
        hits = listing(stack, "hits", "list", "-w", name)
        assert {hit["external_id"] for hit in hits} == set(in_order(5))

    def test_a_rule_that_errors_is_counted_logged_once_and_spares_the_others(self, stack, stream):
        name = create_workspace(stack, COUNTING + "---\nid: test.blind\nwhen: txn.attributes.agent == 'x'\n")
        for number in range(2):
            send(stack, payments(name, [number]))
            drain(stack)
        assert counts(stack, name) == in_order(2)
        eventually(
            lambda: stream.total("speculapro_rule_errors_total", workspace=name, rule="test.blind") == 2
        )
        assert f'level=WARN msg="stream: rule error" tenant={name} rule=test.blind err=' in stream.log()

    @pytest.mark.slow
    def test_lost_tallies_are_reported_until_a_rebuild(self, stack, stream):
        name = create_workspace(stack, COUNTING)
        send(stack, payments(name, [0]))
        drain(stack)
        [(workspace_id,)] = sql(stack, "SELECT id FROM workspaces WHERE name = %s", name)
        with closing(redis.Redis.from_url(stack.settings.redis.url)) as client:
            client.delete(*client.keys(f"*{workspace_id.hex}*"))
        send(stack, payments(name, [1]))
        eventually(lambda: stream.total("speculapro_feature_store_emptied", workspace=name) == 1)
        assert f"speculapro rebuild -w {name}" in stream.log()
        assert f"speculapro rebuild -w {name}" in invoke(stack, "doctor").stdout
        with stack.supervisor("persist"):
            drain(stack, "persist")
            command(stack, "rebuild", "-w", name)
        eventually(lambda: stream.total("speculapro_feature_store_emptied", workspace=name) == 0)

    def test_records_at_the_edge_of_readable_stop_nothing(self, stack, stream):
        name = create_workspace(stack, READS_EVERYTHING)
        send(stack, [payment(name, f"t-{number}") | edge for number, edge in enumerate(EDGES)])
        drain(stack, timeout_s=60)
        assert len(listing(stack, "hits", "list", "-w", name)) == len(EDGES)
        assert stream.total("speculapro_batch_retries_total") == 0

    @needs_apache
    def test_a_transactional_producer_leaves_no_lag_and_no_aborted_record(self, stack, stream):
        name = create_workspace(stack, COUNTING)
        producer = Producer(producer_config(stack.settings) | {"transactional.id": name})
        producer.init_transactions(60)
        for number, finish in [(9, producer.abort_transaction), (0, producer.commit_transaction)]:
            producer.begin_transaction()
            key, value = as_message(payment(name, f"t-{number}"))
            producer.produce(stack.settings.topic, value, key)
            producer.flush()
            finish(60)
        assert counts(stack, name) == in_order(1)
        assert stream.total("speculapro_records_lost_total") == 0


@pytest.mark.slow
class TestTrouble:
    def test_a_failing_batch_keeps_its_partitions_shows_true_lag_and_yields_to_a_stop(self, stack):
        name = create_workspace(stack, COUNTING)
        with stack.supervisor() as stream:
            drain(stack)
            sql(stack, "REVOKE INSERT ON hits FROM speculapro_system")
            try:
                send(stack, payments(name, [0]))
                eventually(lambda: stream.total("speculapro_batch_retries_total"))
                send(stack, payments(name, range(1, 5)))
                eventually(lambda: stream.total("speculapro_consumer_lag") == 5)
                assert stream.total("speculapro_batch_age_seconds") > 0
                eventually(lambda: "permission denied" in invoke(stack, "status").stderr)
                assert "GRANT INSERT ON hits" in invoke(stack, "doctor").stdout
                assert "revoked" not in stream.log()
                assert stream.stop() == 0
            finally:
                sql(stack, "GRANT INSERT ON hits TO speculapro_system")
        line = r'level=ERROR msg="stream: batch failed, retrying" events=\d+ err=".*hits" backoff=0.25s'
        assert re.search(line, stream.log())
        with stack.supervisor():
            assert counts(stack, name) == in_order(5)

    def test_partitions_that_move_during_an_outage_all_flow_afterwards(self, stack):
        name = create_workspace(stack, COUNTING)
        with stack.supervisor() as first:
            sql(stack, "REVOKE INSERT ON hits FROM speculapro_system")
            try:
                send(stack, [payment(name, f"a-{n}", f"c-{n}") for n in range(200)])
                eventually(lambda: first.total("speculapro_batch_retries_total"))
                with stack.supervisor() as second:
                    eventually(lambda: second.total("speculapro_batch_retries_total"))
                eventually(lambda: first.log().count("owned=64") == 2)
                send(stack, [payment(name, f"b-{n}", f"c-{n}") for n in range(200)])
            finally:
                sql(stack, "GRANT INSERT ON hits TO speculapro_system")
            assert counts(stack, name) == {f"{k}-{n}": v for k, v in (("a", 1), ("b", 2)) for n in range(200)}

    def test_group_offsets_that_are_ahead_skip_nothing(self, stack):
        name = create_workspace(stack, COUNTING)
        send(stack, payments(name, range(3)))
        topic, partition = stack.settings.topic, partition_of(name)
        end = Admin(stack.settings).end_offsets(topic, [partition])[partition]
        with closing(Consumer(consumer_config(stack.settings, name))) as reader:
            reader.commit(offsets=[TopicPartition(topic, partition, end)], asynchronous=False)
        with stack.supervisor(SP_STREAM_GROUP=name):
            assert counts(stack, name) == in_order(3)

    def test_offsets_that_kafka_reuses_are_not_taken_for_a_replay(self, stack):
        name = create_workspace(stack, COUNTING)
        with stack.supervisor():
            send(stack, payments(name, range(2)))
            drain(stack)
        # As if the broker had lost the 50 records that came last.
        query = "UPDATE progress SET next_offset = next_offset + 50 WHERE role = 'stream' AND partition = %s"
        sql(stack, query, partition_of(name))
        send(stack, payments(name, range(2, 4)))
        with stack.supervisor() as stream:
            eventually(lambda: counts(stack, name) == in_order(4))
            assert "Kafka lost the end of a partition" in stream.log()

    @needs_apache
    @pytest.mark.parametrize("kept", [2, 0])
    def test_records_lost_to_retention_are_counted(self, stack, kept):
        name = create_workspace(stack, COUNTING)
        with stack.supervisor():
            drain(stack)
        send(stack, payments(name, range(5 + kept)))
        topic, partition = stack.settings.topic, partition_of(name)
        end = Admin(stack.settings).end_offsets(topic, [partition])[partition]
        client = AdminClient(client_config(stack.settings))
        for deletion in client.delete_records([TopicPartition(topic, partition, end - kept)]).values():
            deletion.result()
        assert "deleted 5 records" in invoke(stack, "status").stderr
        with stack.supervisor() as stream:
            assert len(counts(stack, name)) == kept
            eventually(lambda: stream.total("speculapro_records_lost_total") == 5)
        assert 'level=ERROR msg="stream: records lost to Kafka\'s retention"' in stream.log()


@pytest.mark.parametrize(
    ("setting", "line"),
    [
        ("SP_STREAM_REPLAY_TTL", "config: SP_STREAM_REPLAY_TTL must be at least 1m, got 30s"),
        (
            "SP_DB_SYSTEM_URL",
            "persist/stream/worker roles: database role cannot bypass row-level security"
            " (set SP_DB_SYSTEM_URL to the speculapro_system role)",
        ),
        ("SP_HASH_KEY", "config: SP_HASH_KEY is not the key"),
    ],
    ids=["replay window", "database role", "hash key"],
)
def test_bad_settings_stop_the_supervisor_with_one_line(stack, setting, line):
    bad = {"SP_STREAM_REPLAY_TTL": "30s", "SP_DB_SYSTEM_URL": stack.settings.db_url, "SP_HASH_KEY": "k" * 32}
    supervisor = stack.supervisor(workers=2, **{setting: bad[setting]})
    assert supervisor.process.wait(120) == 2
    [said] = supervisor.log().splitlines()
    assert said.startswith(f"error: {line}")
