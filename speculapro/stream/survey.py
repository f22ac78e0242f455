"""Keeps asking Kafka about the topic, since a paused consumer learns nothing by itself."""

import threading
from dataclasses import dataclass

from speculapro.errors import UserError
from speculapro.kafka.admin import Admin, Topic

_INTERVAL_S = 2.0


@dataclass(frozen=True)
class Findings:
    topic: Topic
    ends: dict[int, int]
    error: str = ""  # if set, the rest is what was last known


class Survey:
    """Asks on a thread of its own, so that a silent broker holds up no batch."""

    def __init__(self, admin: Admin, topic: Topic) -> None:
        self.latest = Findings(topic, {})
        self.partitions: frozenset[int] = frozenset()  # whose ends are wanted
        self._admin = admin
        self._closed = threading.Event()
        threading.Thread(target=self._run, name="survey", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        while not self._closed.wait(_INTERVAL_S):
            topic = self.latest.topic
            try:
                topic = self._admin.topic(topic.name)
                existing = [number for number in self.partitions if number < topic.partitions]
                self.latest = Findings(topic, self._admin.end_offsets(topic.name, existing))
            except UserError as error:
                self.latest = Findings(topic, self.latest.ends, str(error))
