"""Messages taken from Kafka, and what a role's handler does with them to keep its progress."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

from confluent_kafka import Message

from speculapro.db.connect import Connection
from speculapro.kafka.admin import Topic
from speculapro.kafka.subscription import Held
from speculapro.records.normalise import MAX_AHEAD_MS
from speculapro.stream import progress
from speculapro.stream.progress import Progress
from speculapro.telemetry.metrics import STEP_TIME
from speculapro.telemetry.worker import Worker


class OffsetReused(Exception):
    """An offset that is done holds a record newer than any that was seen."""

    def __init__(self, done: Progress, offset: int) -> None:
        super().__init__(f"partition {done.partition} has a new record at offset {offset}")
        self.done = done
        self.offset = offset


class Batch:
    """One attempt. A handler calls `sift`, works on `fresh`, and writes inside `transaction`."""

    def __init__(self, role: str, topic: Topic, held: Held, worker: Worker, idle_limit_s: float) -> None:
        self.topic = topic
        self.fresh: list[Message] = []  # not done yet, one partition after another
        self.unfinished: list[Message] = []  # done, by a batch that may have died straight after its commit
        self.progress: dict[int, Progress] = {}  # as read by `sift`
        self.moves: list[Progress] = []
        self.timestamps_ms: list[int] = []  # of the fresh messages
        self.committed = False
        self._role = role
        self._held = held
        self._worker = worker
        self._idle_limit_s = idle_limit_s

    async def sift(self, conn: Connection) -> None:
        """Leave out what is already done."""
        self.progress = await progress.read(conn, self._role, self.topic.identity)
        for number, end in self._held.ends.items():
            done = self.progress.get(number) or Progress(number)
            messages = self._without_done(self._held.messages.get(number, []), done)
            if end > done.next_offset:
                stamps = [message.timestamp()[1] for message in messages]
                self.fresh += messages
                self.timestamps_ms += stamps
                self.moves.append(Progress(number, end, done.next_offset, max([done.newest_ms, *stamps])))

    @asynccontextmanager
    async def transaction(self, conn: Connection) -> AsyncIterator[None]:
        """What is written inside and the batch's progress commit together, and for one worker only."""
        async with conn.transaction():
            await progress.advance(conn, self._role, self.topic.identity, self.moves, self._idle_limit_s)
            yield
        self.committed = True

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._worker.metrics.observe(STEP_TIME, time.perf_counter() - started, name)
        self._worker.beat()

    def _without_done(self, messages: list[Message], done: Progress) -> list[Message]:
        for index, message in enumerate(messages):
            offset = message.offset() or 0
            if offset >= done.next_offset:
                return messages[index:]
            if message.timestamp()[1] > done.newest_ms:
                raise OffsetReused(done, offset)
            if offset >= done.batch_offset:
                self.unfinished.append(message)
        return []


Handler = Callable[[Connection, Batch], Awaitable[None]]


def received_ms(message: Message, now_ms: int) -> int:
    """When Kafka got the record; now, if it does not say, or a producer has stamped it far ahead."""
    stamp = message.timestamp()[1]
    return stamp if 0 < stamp <= now_ms + MAX_AHEAD_MS else now_ms
