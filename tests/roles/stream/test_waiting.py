"""When a batch waits for other workers, and what it then says of its readings."""

import asyncio
import math
import time
from types import SimpleNamespace
from uuid import uuid4

import pytest
from confluent_kafka import Message

from speculapro.base.settings import RedisSettings, from_mapping
from speculapro.base.telemetry.worker import Worker
from speculapro.consumer import board
from speculapro.consumer.batch import Batch, Offsets
from speculapro.consumer.batch_queue import BatchQueue
from speculapro.consumer.board import Board, Post
from speculapro.consumer.kernel.turns import Turn
from speculapro.consumer.ordering import Position
from speculapro.consumer.progress import Progress
from speculapro.consumer.switch import Switch
from speculapro.services.kafka.admin import Topic
from speculapro.services.kafka.subscription import Polled
from speculapro.services.redis import LeaseExpired, RedisClient, ServerChanged

PATIENCE_S = 15
TOPIC = Topic("records", "id", 2, 1)


class Pair:
    """Our board, and a worker on partition 1 whose oldest waiting record is an hour old."""

    def __init__(self, run, redis, monkeypatch):
        topic = Topic("records", uuid4().hex, 2, 1)
        self.run, self.now = run, time.monotonic()
        self.ours, self.theirs = Board(redis, topic, PATIENCE_S), Board(redis, topic, PATIENCE_S)
        monkeypatch.setattr(board, "monotonic", lambda: self.now)

    def waits(self, turn, their_offset, after_s=0, **position):
        self.now += after_s
        theirs = Position({1: their_offset}, math.inf, **{"oldest_ms": ago_ms(3600)} | position)
        self.run(self.theirs.exchange(Post(theirs), 2))
        self.run(self.ours.exchange(Post(Position({0: 0}, math.inf)), 2))
        return bool(self.ours.awaited([turn]))


@pytest.fixture
def pair(redis_url, monkeypatch):
    with asyncio.Runner() as runner:
        redis = RedisClient(RedisSettings(url=redis_url))
        yield Pair(runner.run, redis, monkeypatch)
        runner.run(redis.close())


def ago_ms(seconds):
    return int((time.time() - seconds) * 1000)


def turn_of(seconds_ago):
    return Turn(Message(), 0, "", *[ago_ms(seconds_ago)] * 3)


def test_a_backlog_waits_for_as_long_as_the_other_moves_and_again_once_it_does(pair):
    turn = turn_of(600)
    assert all(pair.waits(turn, offset, after_s=10) for offset in range(5))
    assert not pair.waits(turn, 4, after_s=PATIENCE_S)
    assert pair.ours.out_of_order([turn], [turn]) == {id(turn.message)}
    assert pair.waits(turn, 5)


def test_a_worker_that_is_nearly_up_to_date_waits_only_so_long_for_one_that_moves(pair):
    turn = turn_of(4)
    assert [pair.waits(turn, offset, after_s=10) for offset in range(4)] == [True, True, False, False]
    assert not pair.waits(turn, 9, oldest_ms=math.inf)
    assert pair.ours.out_of_order([turn], [turn]) == set()
    assert pair.waits(turn, 9, after_s=3600)  # a new stall gets a new wait


def test_a_silent_partition_is_not_waited_for_and_makes_later_readings_inexact(pair):
    before, after = turn_of(600), turn_of(60)
    assert not pair.waits(after, 0, oldest_ms=math.inf, silent_ms=ago_ms(300))
    assert pair.ours.out_of_order([before, after], [after]) == {id(after.message)}


def test_offsets_that_are_done_stay_done_when_a_reset_brings_them_after_later_ones():
    messages = [Message(partition=0, offset=offset) for offset in (100, 101, 0, 1)]
    batch = Batch("stream", TOPIC, Polled({0: messages}, {0: 102}), [], Worker(), 1)
    batch.leave_out_done(Offsets({0: Progress(0, 100, 90)}))
    assert [message.offset() for message in batch.fresh] == [100, 101]


def test_no_batch_goes_on_once_redis_has_changed_under_one_that_was_begun():
    class Job:
        role, epoch = "stream", staticmethod(lambda: 1)

    queue = BatchQueue(from_mapping({}), Worker(), Job(), None, None, TOPIC)
    queue.add([(Polled({}, {0: 1}), [])])
    queue.require_same_redis()
    queue.batches[0].begun_at = 1.0
    with pytest.raises(ServerChanged):
        queue.require_same_redis()


def test_batches_that_waited_begin_again_but_not_those_that_would_take_as_long_again(monkeypatch):
    def begun(busy_s):
        queue = BatchQueue(from_mapping({}), Worker(), SimpleNamespace(role="stream"), None, None, TOPIC)
        queue.add([(Polled({}, {0: end}), []) for end in (1, 2)])
        for batch in queue.batches:
            batch.begun_at, batch.busy_s = 100.0, busy_s
        return queue

    monkeypatch.setattr(time, "monotonic", lambda: 130.0)
    (waited := begun(1)).renew_old_lease()
    assert [batch.begun_at for batch in waited.batches] == [0, 0]
    with pytest.raises(LeaseExpired):
        begun(12).renew_old_lease()


@pytest.mark.parametrize(
    ("timeline", "at_ms", "last_ms"),
    [("", 90_000, 50_000), ("file", 90_000, 59_500), ("file", 55_000, 55_000)],
)
def test_a_rebuild_overtakes_only_records_that_may_go_before_its_newest(timeline, at_ms, last_ms):
    turns = [Turn(Message(), 0, timeline, 1000, arrived_ms, 0) for arrived_ms in (last_ms, last_ms + 1)]
    turns.append(Turn(Message(), 0, "file", 1001, 0, 0))
    assert Switch(at_ms, newest_ms=49_500, occurred_ms=7).overtook(turns) == {id(turns[0].message)}
