"""Membership of a consumer group, and the messages that are held until they are done."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from speculapro.kafka.config import consumer_config
from speculapro.settings import Settings
from speculapro.telemetry import log

# A commit for every small batch costs the broker more than serving the batch, and only tools read them.
_COMMIT_EVERY_S = 1.0


@dataclass
class Held:
    """By partition: the messages, and the offset that follows them."""

    messages: dict[int, list[Message]] = field(default_factory=dict)
    # An end can lie past the last message: a producer's transaction markers take up offsets too.
    ends: dict[int, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return sum(map(len, self.messages.values()))

    def drop(self, partition: int) -> None:
        self.messages.pop(partition, None)
        self.ends.pop(partition, None)


class Subscription:
    """`start_offset` says where to begin a partition that is gained. The group's offsets are not read."""

    def __init__(self, settings: Settings, group: str, start_offset: Callable[[int], int]) -> None:
        self.owned: set[int] = set()
        self.held = Held()
        self.rebalances = 0
        self._topic = settings.topic
        self._start_offset = start_offset
        self._paused = False
        self._acknowledged: dict[int, int] = {}
        self._unsent: dict[int, int] = {}
        self._commit_at = 0.0
        self._failure: Exception | None = None
        self._throttle = log.Throttle()
        self._consumer = Consumer(
            consumer_config(settings, group)
            | {"enable.partition.eof": True, "on_commit": self._on_commit, "error_cb": self._on_error}
        )
        on_revoke = partial(self._guarded, self._on_revoke)
        self._consumer.subscribe(
            [self._topic],
            on_assign=partial(self._guarded, self._on_assign),
            on_revoke=on_revoke,
            on_lost=on_revoke,
        )

    def poll(self, limit: int, timeout_s: float) -> None:
        """Add to what is held. Partitions that are taken away meanwhile leave it."""
        self._commit_if_due()
        items = self._consumer.consume(limit, timeout_s)
        if self._failure:
            raise self._failure
        messages: dict[int | None, list[Message]] = {}
        for item in items:
            if (error := item.error()) is None:
                messages.setdefault(item.partition(), []).append(item)
            elif error.code() == KafkaError._PARTITION_EOF:
                self._extend(item.partition(), item.offset() or 0, [])
            else:
                self._on_error(error)
        for partition, found in messages.items():
            self._extend(partition, (found[-1].offset() or 0) + 1, found)

    def pause(self, paused: bool) -> None:
        """While paused, polling keeps the membership and brings nothing."""
        if paused != self._paused:
            self._paused = paused
            places = [TopicPartition(self._topic, partition) for partition in self.owned]
            (self._consumer.pause if paused else self._consumer.resume)(places)

    def acknowledge(self, offsets: Mapping[int, int]) -> None:
        """Tell Kafka soon, without waiting. What it refuses is sent again after a later call."""
        self._unsent |= {p: o for p, o in offsets.items() if p in self.owned}
        self._commit_if_due()

    def close(self) -> None:
        with suppress(KafkaException):
            self._commit()
        with suppress(KafkaException):
            self._consumer.close()

    def _commit_if_due(self) -> None:
        if self._unsent and time.monotonic() >= self._commit_at:
            self._commit()

    def _commit(self) -> None:
        news = {p: o for p, o in self._unsent.items() if self._acknowledged.get(p) != o}
        self._unsent = {}
        if news:
            self._acknowledged |= news
            self._commit_at = time.monotonic() + _COMMIT_EVERY_S
            self._consumer.commit(offsets=[TopicPartition(self._topic, *each) for each in news.items()])

    def _extend(self, partition: int | None, end: int, messages: list[Message]) -> None:
        if partition is not None and partition in self.owned:
            self.held.messages.setdefault(partition, []).extend(messages)
            self.held.ends[partition] = max(end, self.held.ends.get(partition, 0))

    def _guarded(
        self, callback: Callable[[list[TopicPartition]], None], _: Consumer, places: list[TopicPartition]
    ) -> None:
        """An exception that left a callback would make the client skip the messages it had collected."""
        try:
            callback(places)
        except Exception as error:
            self._failure = error

    def _on_assign(self, places: list[TopicPartition]) -> None:
        for place in places:
            place.offset = self._start_offset(place.partition)
        self._consumer.incremental_assign(places)
        if places:
            # A partition keeps its pause flag while it is away, and a new one has none.
            (self._consumer.pause if self._paused else self._consumer.resume)(places)
            self.owned.update(place.partition for place in places)
            self._note("kafka: partitions assigned", places)

    def _on_revoke(self, places: list[TopicPartition]) -> None:
        for place in places:
            self.owned.discard(place.partition)
            self.held.drop(place.partition)
            self._acknowledged.pop(place.partition, None)
            self._unsent.pop(place.partition, None)
        if places:
            self._note("kafka: partitions revoked", places)

    def _note(self, change: str, places: list[TopicPartition]) -> None:
        self.rebalances += 1
        log.info(change, partitions=len(places), owned=len(self.owned))

    def _on_commit(self, error: KafkaError | None, places: list[TopicPartition]) -> None:
        if error or any(place.error for place in places):
            self._acknowledged.clear()

    def _on_error(self, error: KafkaError) -> None:
        if error.fatal():
            self._failure = KafkaException(error)
        elif self._throttle.allows(error.code()):
            log.warn("kafka: consumer error", err=error.str())
