"""Keeps asking Kafka about the topic, since a paused consumer learns nothing by itself."""

import threading
import time
from dataclasses import dataclass, replace

from speculapro.base.errors import UserError
from speculapro.consumer.topic_guard import refuse_compacted
from speculapro.records.normalise import clock_ms
from speculapro.services.kafka.admin import Admin, Topic

_INTERVAL_S = 2.0
_LEAST_GAP_S = 0.04


@dataclass(frozen=True)
class SurveyResult:
    topic: Topic
    ends: dict[int, int]
    asked_ms: int = 0  # every record that was on the topic by then lies before `ends`
    error: str = ""  # if set, the rest is what was last known
    fault: str = ""  # Kafka answers, but the topic is unfit


class Survey:
    """Asks on a thread of its own, so that a silent broker holds up no batch."""

    def __init__(self, admin: Admin, topic: Topic) -> None:
        self.latest = SurveyResult(topic, {})
        self.partitions: frozenset[int] = frozenset()  # whose ends are wanted
        self._admin = admin
        self._is_closed = False
        self._wanted = threading.Event()
        threading.Thread(target=self._run, name="survey", daemon=True).start()

    def hurry(self) -> None:
        self._wanted.set()

    def close(self) -> None:
        self._is_closed = True

    def _run(self) -> None:
        describe_at = time.monotonic() + _INTERVAL_S
        while not self._is_closed:
            self._wanted.wait(describe_at - time.monotonic())
            self._wanted.clear()
            found = self.latest
            try:
                if time.monotonic() >= describe_at:
                    describe_at = time.monotonic() + _INTERVAL_S
                    found = replace(found, topic=self._admin.topic(found.topic.name), fault=self._fault())
                existing = [number for number in self.partitions if number < found.topic.partitions]
                asked_ms, ends = clock_ms(), self._admin.end_offsets(found.topic.name, existing)
                self.latest = replace(found, ends=ends, asked_ms=asked_ms, error="")
            except UserError as error:
                self.latest = replace(found, error=str(error))
            time.sleep(_LEAST_GAP_S)

    def _fault(self) -> str:
        try:
            refuse_compacted(self._admin, self.latest.topic.name)
        except UserError as error:
            return str(error)
        return ""
