"""Holding a producer back for the built-in broker, which keeps only 5 MiB of each partition."""

import time
from collections import Counter

from confluent_kafka import Consumer, KafkaException, TopicPartition, murmur2

from speculapro.base.errors import Unavailable
from speculapro.base.roles import GROUP_OF
from speculapro.base.settings import Settings
from speculapro.services.kafka.admin import Admin, KafkaUnavailable, Topic
from speculapro.services.kafka.config import consumer_config

_UNREAD_BYTES = 3 * 1024 * 1024
_CHECK_EVERY_BYTES = 512 * 1024
_OVERHEAD_BYTES = 80  # of a record that is alone in its batch
_PATIENCE_S = 30.0


class Pacer:
    def __init__(self, settings: Settings, admin: Admin, topic: Topic) -> None:
        self._settings = settings
        self._admin = admin
        self._topic = topic
        self._readers: dict[str, Consumer] = {}
        self._unchecked_bytes: Counter[int] = Counter()
        self._bytes: Counter[int] = Counter()
        self._records: Counter[int] = Counter()

    def is_due(self, key: bytes, value_bytes: int) -> bool:
        """Count a record that is about to be sent, and say whether to wait for room first."""
        partition = murmur2(key, self._topic.partitions)
        size = len(key) + value_bytes + _OVERHEAD_BYTES
        first = not self._records  # an earlier producer may have left the broker nearly full
        self._unchecked_bytes[partition] += size
        self._bytes[partition] += size
        self._records[partition] += 1
        return first or self._unchecked_bytes[partition] > _CHECK_EVERY_BYTES

    def wait_for_room(self) -> None:
        self._unchecked_bytes.clear()
        ends = self._admin.end_offsets(self._topic.name, range(self._topic.partitions))
        if not any(ends.values()):
            return
        for role, group_of in GROUP_OF.items():
            if role == "stream" or self._committed(group_of(self._settings)):  # the others are optional
                self._wait_for(role, group_of(self._settings), ends)

    def _wait_for(self, role: str, group: str, ends: dict[int, int]) -> None:
        previous, deadline = None, 0.0
        while self._is_full(ends, committed := self._committed(group)):
            if committed != previous:
                previous, deadline = committed, time.monotonic() + _PATIENCE_S
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"the built-in broker is full and the {role} role is not reading it; run "
                    f"`speculapro-supervisor --role {role}` and send again, or use `dev up --kafka apache`"
                )
            time.sleep(0.1)

    def _is_full(self, ends: dict[int, int], committed: dict[int, int]) -> bool:
        usual = self._bytes.total() / self._records.total()
        for partition, end in ends.items():
            size = self._bytes[partition] / self._records[partition] if self._records[partition] else usual
            if (end - committed.get(partition, 0)) * size > _UNREAD_BYTES:
                return True
        return False

    def _committed(self, group: str) -> dict[int, int]:
        if group not in self._readers:
            self._readers[group] = Consumer(consumer_config(self._settings, group))
        places = [TopicPartition(self._topic.name, number) for number in range(self._topic.partitions)]
        try:
            found = self._readers[group].committed(places, timeout=10)
        except KafkaException as error:
            raise KafkaUnavailable(f"Kafka did not give {group}'s offsets: {error.args[0].str()}") from None
        return {place.partition: place.offset for place in found if place.offset >= 0}
