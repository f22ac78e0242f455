"""Where the loop's batches come from, and when each may be finished."""

import math
from collections.abc import Sequence

from speculapro.base.settings import Settings
from speculapro.base.telemetry import log
from speculapro.consumer.batch import Batch
from speculapro.consumer.board import Board, Post
from speculapro.consumer.ordering import SLACK_MS, Lineup, Turn, last_of
from speculapro.consumer.survey import Findings
from speculapro.features.kernel.rows import pack_turn
from speculapro.records.normalise import clock_ms
from speculapro.services.kafka.admin import Topic
from speculapro.services.kafka.subscription import Held
from speculapro.services.redis import RedisClient

MAX_STRETCH = 8  # batches
_USUAL_DEPTH = 2
_MAX_DEPTH = 5
_LEAST_BUFFER = 1000
_ROOMY = 50_000  # with fewer waiting in all, no partition is paused


class Feed:
    """Messages as Kafka brings them, one batch at a time."""

    def __init__(self) -> None:
        self.depth = 1  # how many stretches may be begun and not finished
        self.wants_survey = False
        self._held = Held()

    def assign(self, partition: int, offset: int) -> None:
        """Its messages will come from this offset on."""

    def drop(self, partition: int) -> None:
        self._held.drop(partition)

    def add(self, held: Held) -> None:
        self._held.extend(held)

    def is_empty(self) -> bool:
        return not self._held.ends

    def is_short(self) -> bool:
        """Whether more should be fetched before a batch is taken."""
        return False

    def crowded(self, paused: frozenset[int]) -> frozenset[int]:
        """The partitions to pause, given those that are."""
        return frozenset()

    def note(self, findings: Findings) -> None:
        """The survey's latest."""

    def take(self, limit: int, batches: int) -> list[tuple[Held, list[Turn]]]:
        """The next stretch of the order, in batches of up to `limit` records."""
        held, self._held = self._held, Held()
        return [(held, [])] if held.ends else []

    def order(self, batch: Batch, is_alone: bool) -> None:
        """Once it is sifted, and before it is begun."""

    async def share(self, begun: Sequence[Batch], checked_ms: int) -> None:
        """`checked_ms` is when the worker last made sure that no server had gone back."""

    def may_finish(self, batch: Batch) -> bool:
        return True

    async def close(self) -> None:
        """After its last batch."""


class OrderedFeed(Feed):
    """Messages in the order of live traffic, abreast of the other workers."""

    def __init__(self, settings: Settings, redis: RedisClient, topic: Topic) -> None:
        super().__init__()
        self.depth = _USUAL_DEPTH
        self._lineup = Lineup(round(settings.settle_s * 1000))
        self._board = Board(redis, topic, settings.order_wait_s)
        self._batch_max = settings.stream_batch_max
        self._patience_s = settings.order_wait_s
        self._partitions = topic.partitions
        self._findings: Findings | None = None
        self._rotation = 0
        self._unasked_ms = clock_ms()  # when nobody last wanted a survey

    def assign(self, partition: int, offset: int) -> None:
        self._lineup.assign(partition, offset)

    def drop(self, partition: int) -> None:
        self._lineup.drop(partition)

    def add(self, held: Held) -> None:
        self._lineup.add(held, clock_ms())

    def is_empty(self) -> bool:
        return not any(self._lineup.sizes().values())

    def is_short(self) -> bool:
        return self._lineup.is_short(self._share_of(MAX_STRETCH + 2))

    def crowded(self, paused: frozenset[int]) -> frozenset[int]:
        # Resuming fetches again what pausing threw away, so the two thresholds lie well apart.
        most = max(_LEAST_BUFFER, self._share_of(3 * MAX_STRETCH))
        sizes = self._lineup.sizes()
        crowded = {
            number for number, size in sizes.items() if size > (most // 2 if number in paused else most)
        }
        # Asking again and again for more of a partition that has no more is work for the broker.
        whole = (
            self._lineup.fetched_whole(self._batch_max // len(sizes))
            if sum(sizes.values()) > self._batch_max
            else ()
        )
        return frozenset(crowded if sum(sizes.values()) > _ROOMY else crowded & paused).union(whole)

    def note(self, findings: Findings) -> None:
        if findings is not self._findings:
            self._findings, self._partitions = findings, findings.topic.partitions
            self._lineup.note_ends(findings.ends, findings.asked_ms)

    def take(self, limit: int, batches: int) -> list[tuple[Held, list[Turn]]]:
        # A whole stretch is appended before any of it is read, so its batches can go by partition.
        # They then have several records of each customer, whose journals are fetched once.
        turns = self._lineup.take(limit * batches, clock_ms())
        if len(turns) > limit:
            # Shared journals are folded in the last batch, so every partition must get to be in it.
            self._rotation += self._partitions // MAX_STRETCH + 1
            turns.sort(key=lambda turn: (turn.partition + self._rotation) % self._partitions)
        size = math.ceil(len(turns) / math.ceil(len(turns) / limit)) if turns else 1
        parts = [turns[start : start + size] for start in range(0, len(turns), size)] or [[]]
        taken = [(self._lineup.held(part, is_last=part is parts[-1]), part) for part in parts]
        return [each for each in taken if each[0].ends]

    def order(self, batch: Batch, is_alone: bool) -> None:
        now_ms, to_tally = clock_ms(), set(map(id, [*batch.lost, *batch.fresh]))
        turns = [turn for turn in batch.turns if id(turn.message) in to_tally]
        if batch.places.is_redis_behind:  # every worker must have seen that, and appended what was lost
            for turn in turns:
                turn.is_live, turn.due_ms = False, max(turn.due_ms, now_ms)
        last = last_of(turns)
        if is_alone and all(turn.is_live for turn in last) and not self._board.ahead_of(last):
            self._board.end_waits()
            batch.doubtful = self._board.doubtful(turns, last)
            return
        batch.last_turns = last
        batch.packed_turns = {
            id(turn.message): pack_turn(
                turn.place_ms, turn.arrived_ms, min(now_ms, turn.arrived_ms + SLACK_MS)
            )
            for turn in turns
        }

    async def share(self, begun: Sequence[Batch], checked_ms: int) -> None:
        position, now_ms = self._lineup.position(), clock_ms()
        position.known_ms = min(position.known_ms, checked_ms)
        due_ms = max((turn.due_ms for batch in begun[:1] for turn in batch.last_turns), default=0)
        asks = self._lineup.needs_survey or any(
            0 <= each.position.known_ms < due_ms for each in self._board.posts
        )
        await self._board.exchange(Post(position, asks, stretches_in(begun) >= self.depth), self._partitions)
        self.wants_survey = self._board.is_asked or asks
        if not self.wants_survey and not self._lineup.is_blocked:
            self._unasked_ms = now_ms
        elif now_ms > self._unasked_ms + self._patience_s * 1000:
            if silent := self._lineup.give_up_before(self._unasked_ms):
                log.warn(
                    "stream: going on without partitions that Kafka does not send", partitions=len(silent)
                )
            self._unasked_ms = now_ms
        if not begun:
            self.depth = _USUAL_DEPTH

    def may_finish(self, batch: Batch) -> bool:
        if awaited := self._board.awaited(batch.last_turns):
            if not self._board.is_deadlocked(awaited):
                return False
            if self.depth < _MAX_DEPTH:
                self.depth += 1
                return False
        batch.doubtful = self._board.doubtful(batch.turns, batch.last_turns)
        return True

    async def close(self) -> None:
        await self._board.exchange(None)

    def _share_of(self, batches: int) -> int:
        return batches * self._batch_max // max(1, len(self._lineup.sizes())) + 1


def stretches_in(batches: Sequence[Batch]) -> int:
    return len({batch.stretch for batch in batches})
