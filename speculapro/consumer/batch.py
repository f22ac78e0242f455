"""Messages taken from Kafka, and what a role's handler does with them to keep its progress."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from confluent_kafka import Message
from msgspec.structs import replace

from speculapro.base.telemetry.metrics import STEP_TIME
from speculapro.base.telemetry.worker import Worker
from speculapro.consumer import progress
from speculapro.consumer.kernel.turns import Turn
from speculapro.consumer.progress import Progress
from speculapro.consumer.switch import Generations
from speculapro.records.normalise import MAX_AHEAD_MS
from speculapro.services.kafka.admin import Topic
from speculapro.services.kafka.subscription import Polled
from speculapro.services.postgres.connect import Connection


class OffsetReused(Exception):
    """An offset that is done holds a record newer than any that was seen."""

    def __init__(self, done: Progress, offset: int) -> None:
        super().__init__(f"partition {done.partition} has a new record at offset {offset}")
        self.done = done
        self.offset = offset


@dataclass
class Offsets:
    """How far each partition has got."""

    progress: dict[int, Progress] = field(default_factory=dict)
    tallied: dict[int, int] = field(default_factory=dict)  # by Redis's own word; only for the stream role

    def done(self, partition: int) -> Progress:
        return self.progress.get(partition) or Progress(partition)

    def next_needed(self, partition: int) -> int:
        """The first offset that one of the servers lacks."""
        next_offset = self.done(partition).next_offset
        return min(next_offset, self.tallied.get(partition, next_offset))

    @property
    def is_redis_behind(self) -> bool:
        return any(self.next_needed(number) < done.next_offset for number, done in self.progress.items())

    def after(self, batches: Iterable["Batch"]) -> "Offsets":
        """As they will be once these are finished."""
        offsets = Offsets(self.progress.copy(), self.tallied.copy())
        for batch in batches:
            for move in batch.moves:
                if move.next_offset > offsets.done(move.partition).next_offset:
                    offsets.progress[move.partition] = move
            for number, _, offset in batch.tally_moves:
                offsets.tallied[number] = max(offset, offsets.tallied.get(number, 0))
        return offsets


class Batch:
    """One attempt. A handler works on `fresh`, and writes inside `transaction`."""

    def __init__(
        self, role: str, topic: Topic, polled: Polled, turns: list[Turn], worker: Worker, idle_limit_s: float
    ) -> None:
        self.topic = topic
        self.polled = polled
        self.worker = worker
        self.lease = self.epoch = 0
        self.stretch = 0  # the same for batches that were taken together
        self.ends_stretch = True
        self.finish: Callable[[Connection], Awaitable[None]] | None = None
        self.begun_at = self.busy_s = self.cpu_s = 0.0
        self.committed = False
        self.workspaces = self.setups_loaded = 0  # set by a handler whose cost grows with them
        self._role = role
        self._idle_limit_s = idle_limit_s
        # Set by `leave_out_done`.
        self.offsets = Offsets()
        self.fresh: list[Message] = []  # not done yet, one partition after another
        self.lost: list[Message] = []  # done, but gone from Redis
        self.unfinished: list[Message] = []  # done, by a batch that may have died straight after its commit
        self.moves: list[Progress] = []
        self.tally_moves: list[tuple[int, int, int]] = []  # partition, from and to
        self.timestamps_ms: list[int] = []  # of the fresh messages
        # For a batch that must wait for other workers. The keys are the messages' `id`s.
        self.turns = turns
        self.last_turns: list[Turn] = []
        self.packed_turns: dict[int, bytes] = {}
        self.out_of_order: set[int] = set()  # read without records that should have gone before them
        self.generations: Generations = {}  # that its rows go to
        self.earlier_generations: Generations = {}  # the oldest of this worker's batches before it
        self.posted_generations: Generations = {}  # the oldest of every worker's, when it is read

    @cached_property
    def first_arrived_ms(self) -> int:
        return min(turn.arrived_ms for turn in self.turns)

    def is_fresh(self, message: Message) -> bool:
        return (message.offset() or 0) >= self.offsets.done(message.partition() or 0).next_offset

    @property
    def may_be_counted(self) -> bool:
        """Whether the two servers disagree about one of its partitions."""
        tallied = self.offsets.tallied
        return any(
            tallied.get(number, 0) != self.offsets.done(number).next_offset for number in self.polled.ends
        )

    def done_upto(self) -> list[Progress]:
        """Where each of its partitions ends, as far as it is committed."""
        offsets = self.offsets.after([self] if self.committed else [])
        return [
            replace(offsets.done(number), next_offset=min(end, offsets.next_needed(number)))
            for number, end in self.polled.ends.items()
        ]

    def leave_out_done(self, offsets: Offsets) -> None:
        """Leave out what is already done."""
        self.offsets = offsets
        for number, end in self.polled.ends.items():
            done = self.offsets.done(number)
            messages = self._without_done(self.polled.messages.get(number, []), done)
            if end > offsets.tallied.get(number, end):
                self.tally_moves.append((number, offsets.tallied[number], end))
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
        self.worker.metrics.observe(STEP_TIME, time.perf_counter() - started, name)
        self.worker.beat()

    def _without_done(self, messages: list[Message], done: Progress) -> list[Message]:
        """Each is judged alone: offsets go down again if the consumer is reset."""
        needed, fresh = self.offsets.next_needed(done.partition), []
        for message in messages:
            if (offset := message.offset() or 0) >= done.next_offset:
                fresh.append(message)
            elif message.timestamp()[1] > done.newest_ms:
                raise OffsetReused(done, offset)
            elif offset >= needed:
                self.lost.append(message)
            elif offset >= done.batch_offset:
                self.unfinished.append(message)
        return fresh


def received_ms(message: Message, now_ms: int) -> int:
    """When Kafka got the record; now, if it does not say, or a producer has stamped it far ahead."""
    stamp = message.timestamp()[1]
    return stamp if 0 < stamp <= now_ms + MAX_AHEAD_MS else now_ms
