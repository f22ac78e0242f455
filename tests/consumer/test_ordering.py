"""The order in which a worker takes messages, whatever runs Kafka hands them over in."""

import json
import math
import random
from datetime import UTC, datetime

import pytest
from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, Message

from speculapro.consumer.kernel.merge import PartitionMerge
from speculapro.services.kafka.producer import REPLAY_HEADER
from speculapro.services.kafka.subscription import Polled

NOW = 1_800_000_000_000
DAY = 86_400_000
PARTITIONS = 6


class Log:
    """A topic, and a lineup that is fed from it."""

    def __init__(self):
        self.partitions = [[] for _ in range(PARTITIONS)]
        self.fetched = [0] * PARTITIONS
        self.merge = PartitionMerge(settle_ms=500)
        for number in range(PARTITIONS):
            self.merge.assign(number, 0)

    def append(self, partition, tenant, occurred_ms, arrived_ms):
        at = datetime.fromtimestamp(occurred_ms / 1000, UTC).isoformat()
        messages = self.partitions[partition]
        messages.append(
            Message(
                partition=partition,
                offset=len(messages),
                value=json.dumps({"tenant": tenant, "occurred_at": at}).encode(),
                timestamp=(TIMESTAMP_LOG_APPEND_TIME, arrived_ms),
            )
        )
        return messages[-1]

    def fetch(self, partition, count, now_ms):
        start = self.fetched[partition]
        if run := self.partitions[partition][start : start + count]:
            self.fetched[partition] += len(run)
            self.merge.add(Polled({partition: run}, {partition: self.fetched[partition]}), now_ms)

    def survey(self, now_ms):
        self.merge.note_ends(dict(enumerate(map(len, self.partitions))), now_ms)

    def take(self, now_ms, limit=100):
        return [turn.message for turn in self.merge.take(limit, now_ms)]

    def drain(self, rng):
        taken = []
        for step in range(100_000):
            self.survey(NOW + 100 * step)
            self.fetch(rng.randrange(PARTITIONS), rng.randrange(20, 200), NOW + 100 * step)
            taken += self.take(NOW + 100 * step, rng.randrange(1, 60))
            if len(taken) == sum(map(len, self.partitions)):
                return taken
        raise AssertionError("the lineup stood still")


def ids(messages):
    return list(map(id, messages))


@pytest.mark.parametrize("seed", range(10))
def test_an_outage_is_taken_in_order_of_arrival_late_records_included(seed):
    rng, log, sent = random.Random(seed), Log(), []
    for arrived_ms in sorted(rng.sample(range(NOW - 3_600_000, NOW - 10_000), 600)):
        delay_ms = rng.randrange(30_000) if len(sent) < 300 or rng.random() < 0.97 else DAY
        sent.append(
            log.append(rng.randrange(PARTITIONS), rng.choice("abc"), arrived_ms - delay_ms, arrived_ms)
        )
    assert ids(log.drain(rng)) == ids(sent)


@pytest.mark.parametrize("seed", range(10))
def test_each_workspaces_replay_is_taken_in_order_of_time(seed):
    """Two side by side, years apart, and a producer that sends each partition's share at its own moment."""
    rng, log, sent = random.Random(seed), Log(), {"a": [], "b": []}
    lag_ms = [rng.randrange(2000) for _ in range(PARTITIONS)]
    for number in range(600):
        tenant, partition = rng.choice("ab"), rng.randrange(PARTITIONS)
        occurred_ms = NOW - (30 if tenant == "a" else 900) * DAY + number * 60_000
        sent[tenant].append(
            log.append(partition, tenant, occurred_ms, NOW - 9000 + number + lag_ms[partition])
        )
    for partition in range(PARTITIONS):
        log.fetch(partition, 1000, NOW)
    taken = ids(log.drain(rng))
    for messages in sent.values():
        assert [each for each in taken if each in ids(messages)] == ids(messages)


def test_any_mixture_is_taken_whole_and_each_partition_in_its_order():
    rng, log = random.Random(1), Log()
    for number in range(1000):
        occurred_ms = NOW - rng.choice([0, 1000, DAY, rng.randrange(900 * DAY), -DAY])
        log.append(
            rng.randrange(PARTITIONS - 1), rng.choice(["a", "b", ""]), occurred_ms, NOW - 50_000 + 50 * number
        )
    log.partitions[0][5].set_value(b"{")
    taken = log.drain(rng)
    for number, messages in enumerate(log.partitions):
        assert ids(each for each in taken if each.partition() == number) == ids(messages)


def test_live_traffic_waits_neither_for_idle_partitions_nor_for_a_replay_that_settles():
    log = Log()
    log.survey(NOW - 1900)
    old, live = log.append(0, "a", NOW - DAY, NOW), log.append(1, "b", NOW - 200, NOW + 1)
    log.fetch(0, 1, NOW + 2)
    log.fetch(1, 1, NOW + 2)
    assert ids(log.take(NOW + 2)) == ids([live])
    log.survey(NOW + 499)
    assert log.take(NOW + 600) == []
    assert log.merge.needs_survey
    log.survey(NOW + 500)
    assert ids(log.take(NOW + 600)) == ids([old])


def test_a_partition_that_kafka_does_not_send_is_given_up_until_it_does():
    log = Log()
    log.append(0, "a", NOW - 60_000, NOW - 60_000)
    second = log.append(1, "a", NOW - 50_000, NOW - 50_000)
    log.fetch(1, 1, NOW)
    log.survey(NOW)
    assert log.take(NOW) == []
    assert log.merge.give_up_before(NOW) == [0]
    assert ids(log.take(NOW)) == ids([second])
    assert log.merge.position().silent_ms == 0
    log.fetch(0, 1, NOW)
    assert log.merge.position().silent_ms == math.inf


@pytest.mark.parametrize("from_ingest", [False, True])
def test_a_replay_keeps_its_order_among_the_same_workspaces_live_records(from_ingest):
    rng, log, replayed = random.Random(1), Log(), []
    for number in range(30 if from_ingest else 0):
        log.append(number % PARTITIONS, "a", NOW - 9500, NOW - 9500)
    for number in range(300):
        if number % 10 == 9:
            log.append(rng.randrange(PARTITIONS), "a", NOW - 9000, NOW - 9000)
        replayed.append(log.append(rng.randrange(PARTITIONS), "a", NOW - DAY + number * 60_000, NOW - 9000))
        replayed[-1].set_headers([REPLAY_HEADER] if from_ingest else [])
    assert [each for each in ids(log.drain(rng)) if each in ids(replayed)] == ids(replayed)
