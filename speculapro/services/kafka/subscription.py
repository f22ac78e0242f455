"""Membership of a consumer group, and the messages that it brings."""

import time
from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from speculapro.base.settings import Settings
from speculapro.base.telemetry import log
from speculapro.services.kafka.config import consumer_config

# A commit for every small batch costs the broker more than serving the batch, and only tools read them.
_COMMIT_EVERY_S = 1.0
_REFUSALS = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED)


@dataclass
class Polled:
    """By partition: the messages, and the offset that follows them."""

    messages: dict[int, list[Message]] = field(default_factory=dict)
    # An end can lie past the last message: a producer's transaction markers take up offsets too.
    ends: dict[int, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return sum(map(len, self.messages.values()))

    def extend(self, more: "Polled") -> None:
        for partition, end in more.ends.items():
            self.messages.setdefault(partition, []).extend(more.messages.get(partition, ()))
            self.ends[partition] = max(end, self.ends.get(partition, 0))

    def drop(self, partition: int) -> None:
        self.messages.pop(partition, None)
        self.ends.pop(partition, None)


class Subscription:
    """`gained` says where to begin a partition. The group's offsets are not read."""

    def __init__(
        self, settings: Settings, group: str, gained: Callable[[int], int], lost: Callable[[int], None]
    ) -> None:
        self.owned: set[int] = set()
        self.rebalances = 0
        self.refusal = ""  # why Kafka will not let it read; the client itself only keeps trying
        self._topic = settings.topic
        self._gained = gained
        self._lost = lost
        self._paused: set[int] = set()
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

    def poll(self, limit: int, timeout_s: float) -> Polled:
        self._commit_if_due()
        items = self._consumer.consume(limit, timeout_s)
        if self._failure:
            raise self._failure
        polled, ends = Polled(), dict[int, int]()
        for item in items:
            if (error := item.error()) is None:
                polled.messages.setdefault(item.partition() or 0, []).append(item)
            elif error.code() == KafkaError._PARTITION_EOF:
                ends[item.partition() or 0] = item.offset() or 0
            else:
                self._on_error(error)
        for partition in self.owned & (polled.messages.keys() | ends.keys()):
            offsets = [(message.offset() or 0) + 1 for message in polled.messages.get(partition, ())[-1:]]
            polled.ends[partition], self.refusal = max([ends.get(partition, 0), *offsets]), ""
        polled.messages = {
            number: found for number, found in polled.messages.items() if number in polled.ends
        }
        return polled

    def pause_only(self, partitions: Set[int]) -> None:
        """With all of them paused, polling keeps the membership and brings nothing."""
        wanted = self.owned & partitions
        for change, numbers in (
            (self._consumer.pause, wanted - self._paused),
            (self._consumer.resume, self._paused - wanted),
        ):
            if numbers:
                change([TopicPartition(self._topic, number) for number in numbers])
        self._paused = wanted

    @property
    def paused(self) -> Set[int]:
        return self._paused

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
            place.offset = self._gained(place.partition)
        self._consumer.incremental_assign(places)
        self.refusal = ""
        if places:
            self._consumer.resume(places)  # a partition keeps its pause flag while it is away
            self.owned.update(place.partition for place in places)
            self._note("kafka: partitions assigned", places)

    def _on_revoke(self, places: list[TopicPartition]) -> None:
        for place in places:
            self.owned.discard(place.partition)
            self._paused.discard(place.partition)
            self._lost(place.partition)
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
        if error.code() in _REFUSALS:
            self.refusal = f"{error.str()}; allow Read on the topic and the group in Kafka's ACLs"
        if error.fatal():
            self._failure = KafkaException(error)
        elif self._throttle.allows(error.code()):
            log.warn("kafka: consumer error", err=error.str())
