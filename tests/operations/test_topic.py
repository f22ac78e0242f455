"""Compacted, mirrored, recreated and trimmed topics."""

import asyncio
import time
from contextlib import closing, suppress

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from speculapro.base.errors import UserError
from speculapro.base.settings import from_mapping
from speculapro.consumer.topic_guard import (
    StartUnknown,
    TopicCompacted,
    can_read,
    refuse_compacted,
    settle_start,
)
from speculapro.services.kafka.admin import Admin
from speculapro.services.kafka.config import client_config, consumer_config
from speculapro.services.postgres.connect import connect
from tests.support.pipeline import as_message, create_workspace, invoke, listing, payment, sql
from tests.support.stack import BROKER, StackUnderTest, eventually, fresh_name

pytestmark = [pytest.mark.kafka, pytest.mark.slow]
on_apache = pytest.mark.skipif(BROKER != "apache", reason="the built-in broker cannot create a topic")
ROLES = ("stream", "persist")
EVERY_PAYMENT = "id: custom.any\nwhen: txn.amount > 0.0\n"
HOUR_AGO_MS = int(time.time() * 1000) - 3_600_000


class Log:
    """A new topic of two partitions, with consumer groups of its own."""

    def __init__(self, stack, **config):
        self.stack, self.name = stack, fresh_name()
        groups = {"SP_STREAM_GROUP": fresh_name(), "SP_PERSIST_GROUP": fresh_name()}
        self.env = {"SP_KAFKA_TOPIC": self.name, **groups}
        self.settings = from_mapping(stack.env | self.env)
        self.admin, self.client = Admin(self.settings), AdminClient(client_config(self.settings))
        config = {key.replace("_", "."): value for key, value in config.items()}
        self.client.create_topics([NewTopic(self.name, 2, 1, config=config)])[self.name].result()
        self.topic = eventually(self._find)

    def _find(self):
        with suppress(UserError):
            return self.admin.end_offsets(self.name, [0, 1]) and self.admin.topic(self.name)

    def write(self, tenant, numbers, since_ms=HOUR_AGO_MS):
        """Payment n goes to partition n % 2, and each ten in a row share a timestamp."""
        producer = Producer(client_config(self.settings))
        for n in numbers:
            key, value = as_message(payment(tenant, f"t-{n}", f"c-{n % 2}"))
            producer.produce(self.name, value, key, partition=n % 2, timestamp=since_ms + n // 10)
        assert producer.flush(30) == 0
        return self

    def settle(self, role="stream", workers=1):
        async def one():
            async with await connect(self.settings.db_system_url) as conn:
                await settle_start(conn, self.admin, role, self.topic)

        async def together():
            await asyncio.gather(*(one() for _ in range(workers)))

        asyncio.run(together())
        return self.progress(role)

    def progress(self, role="stream", columns="next_offset, batch_offset"):
        query = f"SELECT {columns} FROM progress WHERE role = %s AND topic_id = %s ORDER BY partition"
        return sql(self.stack, query, role, self.topic.identity)

    def start(self, *args):
        return invoke(self.stack, "topic", "start", *args, env=self.env)

    def status(self, role, *args):
        return invoke(self.stack, "status", "--role", role, *args, env=self.env).output

    def drain(self, role):
        with self.stack.supervisor(role, **self.env) as workers:
            waited = invoke(self.stack, "status", "--role", role, "--wait", 120, env=self.env)
            assert waited.exit_code == 0, workers.log()


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    """Progress on one topic bears on every other, so these tests share no database."""
    with StackUnderTest(tmp_path_factory.mktemp("stack")).up(kafka=BROKER, durable=False) as stack:
        yield stack


@pytest.fixture(scope="module")
def history(private):
    """A workspace whose payments 0 to 404 both roles have read, and the topic that they came on."""
    tenant = create_workspace(private, EVERY_PAYMENT)
    old = Log(private).write(tenant, range(405))
    for role in ROLES:
        old.drain(role)
    return tenant, old


@pytest.fixture
def tenant(private, history):
    sql(private, "DELETE FROM progress WHERE topic_id <> %s", history[1].topic.identity)
    return history[0]


def test_the_guards_pass_a_usual_topic_and_a_dry_run_changes_nothing(stack):
    admin, settings = Admin(stack.settings), stack.settings
    assert (refuse_compacted(admin, settings.topic), can_read(settings, settings.stream_group)) == ("", "")
    before = sql(stack, "SELECT * FROM progress ORDER BY 1, 2, 3")
    rows = listing(stack, "topic", "start", "--at", "end", "--dry-run", "--force")
    assert [(row["role"], row["to_read"]) for row in rows] == [(role, 0) for role in ROLES for _ in range(64)]
    assert sql(stack, "SELECT * FROM progress ORDER BY 1, 2, 3") == before
    assert "is not one of resume" in str(invoke(stack, "topic", "start", "--at", "middle").exception)


@on_apache
@pytest.mark.parametrize("setting", ["SP_KAFKA_TOPIC", "SP_KAFKA_DEAD_LETTER_TOPIC"])
@pytest.mark.parametrize("policy", ["compact", "delete,compact"])
def test_a_compacted_topic_is_refused(private, setting, policy):
    log = Log(private, cleanup_policy=policy)
    refusal = invoke(private, "migrate", env={setting: log.name}).exception
    assert isinstance(refusal, TopicCompacted)
    assert f"topic {log.name} has cleanup.policy={policy}" in str(refusal)


@on_apache
def test_the_end_of_a_partition_stops_at_an_open_transaction(private):
    log = Log(private).write("w", [0, 2])
    producer = Producer(client_config(log.settings) | {"transactional.id": log.name})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(log.name, b"{}", partition=0)
    producer.flush(30)
    assert log.admin.end_offsets(log.name, [0]) == {0: 2}
    producer.commit_transaction(30)
    eventually(lambda: log.admin.end_offsets(log.name, [0]) == {0: 4})


@on_apache
def test_racing_workers_start_a_trimmed_topic_at_its_first_offsets(private, tenant):
    log = Log(private).write(tenant, range(1000, 1020), since_ms=HOUR_AGO_MS + 1000)
    for trimming in log.client.delete_records([TopicPartition(log.name, 0, 7)]).values():
        trimming.result()
    assert log.settle(workers=4) == [(7, 7), (0, 0)]
    for trimming in log.client.delete_records([TopicPartition(log.name, 0, 9)]).values():
        trimming.result()
    assert log.settle() == [(7, 7), (0, 0)]  # what is deleted from now on is a loss


@on_apache
@pytest.mark.parametrize("stamps", ["CreateTime", "LogAppendTime"])
@pytest.mark.parametrize("role", ROLES)
def test_a_mirror_is_not_read_until_the_operator_says_where(private, tenant, stamps, role):
    mirror = Log(private, message_timestamp_type=stamps).write(tenant, range(420))
    with pytest.raises(StartUnknown, match="speculapro topic start"):
        mirror.settle(role)
    assert mirror.progress(role) == []
    assert mirror.start("--at", "beginning", "--role", role).exit_code == 0
    assert mirror.settle(role) == [(0, 0), (0, 0)]


@on_apache
def test_a_mirror_that_fills_after_the_workers_start_is_noticed(private, tenant):
    mirror = Log(private)
    assert mirror.settle() == [(0, 0), (0, 0)]
    with pytest.raises(StartUnknown):
        mirror.write(tenant, range(4)).settle()


@on_apache
def test_a_recreated_topic_with_a_few_records_sent_again_is_read_from_its_start(private, tenant):
    log = Log(private, message_timestamp_type="LogAppendTime").write(tenant, range(375, 700))
    assert log.settle() == [(0, 0), (0, 0)]


@on_apache
def test_other_records_with_old_timestamps_are_no_mirror(private, tenant):
    assert Log(private).write(tenant, range(1000, 1010), HOUR_AGO_MS - 1000).settle() == [(0, 0), (0, 0)]


@on_apache
@pytest.mark.parametrize(
    ("place", "stamps", "first", "offsets"),
    [
        # The mirror began at payment 100, and payments 400 to 409 share a timestamp: half of them are done.
        ("resume", "CreateTime", 100, [153, 152]),
        ("resume", "LogAppendTime", 100, [153, 152]),
        ("same-offsets", "CreateTime", 0, [203, 202]),
        ("end", "CreateTime", 0, [210, 210]),
        ("2h", "CreateTime", 0, [0, 0]),
        ("30m", "CreateTime", 0, [210, 210]),
    ],
)
def test_each_place_gives_its_offsets(private, tenant, place, stamps, first, offsets):
    mirror = Log(private, message_timestamp_type=stamps).write(tenant, range(first, 420))
    tried = mirror.start("--at", place, "--dry-run")
    assert f"stream would skip {sum(offsets)} records" in tried.stderr
    assert mirror.progress() == []
    assert mirror.start("--at", place).exit_code == 0
    assert [mirror.settle(role) for role in ROLES] == [[(offset, offset) for offset in offsets]] * 2


@on_apache
def test_each_role_starts_at_its_own_groups_offsets(private, tenant):
    mirror = Log(private).write(tenant, [*range(300, 420), 0, 1, 2, 3])
    assert "has no offsets" in str(mirror.start("--at", "group").exception)
    for group, offset in ((mirror.settings.stream_group, 61), (mirror.settings.persist_group, 5)):
        with closing(Consumer(consumer_config(mirror.settings, group))) as consumer:
            consumer.commit(offsets=[TopicPartition(mirror.name, 0, offset)], asynchronous=False)
    assert mirror.start("--at", "group").exit_code == 0
    # The newest skipped timestamp is not the last one's, where a producer's clock went back.
    assert mirror.progress("stream", "next_offset, newest_ms") == [(61, HOUR_AGO_MS + 41), (0, 1)]
    assert mirror.progress("persist", "next_offset, newest_ms") == [(5, HOUR_AGO_MS + 30), (0, 1)]


@on_apache
def test_offsets_that_the_mirror_has_not_reached_are_refused(private, tenant):
    mirror = Log(private).write(tenant, range(10))
    assert "wait for the mirror" in str(mirror.start("--at", "same-offsets").exception)
    assert mirror.progress() == []


@on_apache
def test_a_resumed_mirror_misses_and_repeats_nothing_and_is_moved_again_only_by_force(private, tenant):
    mirror = Log(private).write(tenant, range(100, 420))
    assert mirror.start("--at", "resume", "--as", "ama", "--reason", "new cluster").exit_code == 0
    entry = listing(private, "audit", "list", "-w", tenant, "--action", "topic.start")[-1]
    assert (entry["actor"], entry["reason"], entry["target"]) == ("ama", "new cluster", mirror.name)
    assert entry["after"]["skipped"] == {"stream": 305, "persist": 305}
    with private.supervisor(**mirror.env) as stream:
        eventually(lambda: stream.total("speculapro_records_total") == 15)
        assert len(listing(private, "hits", "list", "-w", tenant)) == 420
        assert "add --force" in str(mirror.start("--at", "beginning").exception)
        assert mirror.progress("persist") == [(153, 153), (152, 152)]
        assert "stop them first" in str(mirror.start("--at", "beginning", "--force").exception)
    assert mirror.start("--at", "beginning", "--force").exit_code == 0
    assert mirror.progress() == [(0, 0), (0, 0)]


@on_apache
@pytest.mark.parametrize("role", ROLES)
def test_running_workers_wait_at_a_mirror_and_go_on_from_where_they_are_told(private, tenant, role):
    mirror = Log(private)
    with private.supervisor(role, **mirror.env) as workers:
        eventually(lambda: mirror.progress(role))
        mirror.write(tenant, range(100, 420))
        eventually(lambda: "speculapro topic start" in mirror.status(role))
        assert workers.total("speculapro_records_total") == 0
        assert mirror.start("--at", "resume", "--role", role).exit_code == 0
        assert "lag 0" in mirror.status(role, "--wait", 120)
        eventually(lambda: workers.total("speculapro_records_total") == 15)
        assert workers.total("speculapro_records_lost_total") == 0
        assert "going back" not in workers.log()


@on_apache
def test_a_first_start_on_a_trimmed_topic_loses_nothing(private, tenant):
    log = Log(private).write(tenant, range(2000, 2020), since_ms=HOUR_AGO_MS + 1000)
    for trimming in log.client.delete_records([TopicPartition(log.name, 0, 7)]).values():
        trimming.result()
    assert "deleted" not in log.status("stream")
    with private.supervisor(**log.env) as stream:
        eventually(lambda: stream.total("speculapro_records_total") == 13)
        assert stream.total("speculapro_records_lost_total") == 0


@on_apache
def test_workers_refuse_a_compacted_topic(private):
    workers = private.supervisor("persist", **Log(private, cleanup_policy="compact").env)
    assert workers.process.wait(120) != 0
    assert "set cleanup.policy=delete" in workers.log()
