"""Where the loop's batches come from, and when each may be finished."""

import math
from collections.abc import Sequence

from speculapro.base.settings import Settings
from speculapro.base.telemetry import log
from speculapro.consumer.batch import Batch
from speculapro.consumer.board import Board, Post
from speculapro.consumer.kernel.merge import PartitionMerge
from speculapro.consumer.kernel.turns import Turn
from speculapro.consumer.ordering import SLACK_MS, last_of
from speculapro.consumer.survey import SurveyResult
from speculapro.consumer.switch import oldest_of
from speculapro.features.kernel.rows import pack_turn
from speculapro.records.normalise import clock_ms
from speculapro.services.kafka.admin import Topic
from speculapro.services.kafka.subscription import Polled
from speculapro.services.redis import RedisClient

MAX_STRETCH = 8  # batches
_USUAL_DEPTH = 2
_MAX_DEPTH = 5
_LEAST_BUFFER = 1000
_PAUSE_ABOVE = 50_000  # with fewer waiting in all, no partition is paused


class Inbox:
    """Messages as Kafka brings them, one batch at a time."""

    def __init__(self) -> None:
        self.depth = 1  # how many stretches may be begun and not finished
        self.wants_survey = False
        self._polled = Polled()

    def assign(self, partition: int, offset: int) -> None:
        """Its messages will come from this offset on."""

    def drop(self, partition: int) -> None:
        self._polled.drop(partition)

    def add(self, polled: Polled) -> None:
        self._polled.extend(polled)

    def is_empty(self) -> bool:
        return not self._polled.ends

    def workspaces(self) -> int:
        """How many its messages may be of, where that is known."""
        return 1

    def is_short(self) -> bool:
        """Whether more should be fetched before a batch is taken."""
        return False

    def to_pause(self, paused: frozenset[int]) -> frozenset[int]:
        """The partitions to pause, given those that are."""
        return frozenset()

    def note(self, surveyed: SurveyResult) -> None:
        """The survey's latest."""

    def take(self, limit: int, batches: int) -> list[tuple[Polled, list[Turn]]]:
        """The next stretch of the order, in batches of up to `limit` records."""
        polled, self._polled = self._polled, Polled()
        return [(polled, [])] if polled.ends else []

    def order(self, batch: Batch, is_alone: bool) -> None:
        """Once what is done has been left out of it, and before it is begun."""

    async def share(self, begun: Sequence[Batch], checked_ms: int) -> None:
        """`checked_ms` is when the worker last made sure that no server had gone back."""

    def may_finish(self, batch: Batch) -> bool:
        return True

    async def close(self) -> None:
        """After its last batch."""


class OrderedInbox(Inbox):
    """Messages in the order of live traffic, in step with the other workers."""

    def __init__(self, settings: Settings, redis: RedisClient, topic: Topic) -> None:
        super().__init__()
        self.depth = _USUAL_DEPTH
        self._merge = PartitionMerge(round(settings.settle_s * 1000))
        self._board = Board(redis, topic, settings.order_wait_s)
        self._batch_max = settings.stream_batch_max
        self._patience_s = settings.order_wait_s
        self._partitions = topic.partitions
        self._surveyed: SurveyResult | None = None
        self._rotation = 0
        self._unasked_ms = clock_ms()  # when nobody last wanted a survey

    def assign(self, partition: int, offset: int) -> None:
        self._merge.assign(partition, offset)

    def drop(self, partition: int) -> None:
        self._merge.drop(partition)

    def add(self, polled: Polled) -> None:
        self._merge.add(polled, clock_ms())

    def is_empty(self) -> bool:
        return not any(self._merge.sizes().values())

    def workspaces(self) -> int:
        return self._merge.workspaces()

    def is_short(self) -> bool:
        return self._merge.is_short(self._share_of(MAX_STRETCH + 2))

    def to_pause(self, paused: frozenset[int]) -> frozenset[int]:
        # Resuming fetches again what pausing threw away, so the two thresholds lie well apart.
        most = max(_LEAST_BUFFER, self._share_of(3 * MAX_STRETCH))
        sizes = self._merge.sizes()
        crowded = {
            number for number, size in sizes.items() if size > (most // 2 if number in paused else most)
        }
        # Asking again and again for more of a partition that has no more is work for the broker.
        whole = (
            self._merge.fetched_whole(self._batch_max // len(sizes))
            if sum(sizes.values()) > self._batch_max
            else ()
        )
        return frozenset(crowded if sum(sizes.values()) > _PAUSE_ABOVE else crowded & paused).union(whole)

    def note(self, surveyed: SurveyResult) -> None:
        if surveyed is not self._surveyed:
            self._surveyed, self._partitions = surveyed, surveyed.topic.partitions
            self._merge.note_ends(surveyed.ends, surveyed.asked_ms)

    def take(self, limit: int, batches: int) -> list[tuple[Polled, list[Turn]]]:
        # A whole stretch is appended before any of it is read, so its batches can go by partition.
        # They then have several records of each customer, whose journals are fetched once.
        turns = self._merge.take(limit * batches, clock_ms())
        if len(turns) > limit:
            # Shared journals are folded in the last batch, so every partition must get to be in it.
            self._rotation += self._partitions // MAX_STRETCH + 1
            turns.sort(key=lambda turn: (turn.partition + self._rotation) % self._partitions)
        size = math.ceil(len(turns) / math.ceil(len(turns) / limit)) if turns else 1
        parts = [turns[start : start + size] for start in range(0, len(turns), size)] or [[]]
        taken = [(self._merge.polled(part, is_last=part is parts[-1]), part) for part in parts]
        return [each for each in taken if each[0].ends]

    def order(self, batch: Batch, is_alone: bool) -> None:
        now_ms, to_tally = clock_ms(), set(map(id, [*batch.lost, *batch.fresh]))
        turns = [turn for turn in batch.turns if id(turn.message) in to_tally]
        if batch.offsets.is_redis_behind:  # every worker must have seen that, and appended what was lost
            for turn in turns:
                turn.is_live, turn.due_ms = False, max(turn.due_ms, now_ms)
        last = last_of(turns)
        if is_alone and all(turn.is_live for turn in last) and not self._board.ahead_of(last):
            self._board.end_waits()
            batch.out_of_order = self._board.out_of_order(turns, last)
            batch.posted_generations = self._board.generations()
            return
        batch.last_turns = last
        batch.packed_turns = {
            id(turn.message): pack_turn(
                turn.place_ms, turn.arrived_ms, min(now_ms, turn.arrived_ms + SLACK_MS)
            )
            for turn in turns
        }

    async def share(self, begun: Sequence[Batch], checked_ms: int) -> None:
        position, now_ms = self._merge.position(), clock_ms()
        position.known_ms = min(position.known_ms, checked_ms)
        due_ms = max((turn.due_ms for batch in begun[:1] for turn in batch.last_turns), default=0)
        asks = self._merge.needs_survey or any(
            0 <= each.position.known_ms < due_ms for each in self._board.posts
        )
        post = Post(position, asks, stretches_in(begun) >= self.depth)
        post.generations = oldest_of(batch.generations for batch in begun)
        await self._board.exchange(post, self._partitions)
        self.wants_survey = self._board.is_asked or asks
        if not self.wants_survey and not self._merge.is_blocked:
            self._unasked_ms = now_ms
        elif now_ms > self._unasked_ms + self._patience_s * 1000:
            if silent := self._merge.give_up_before(self._unasked_ms):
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
        batch.out_of_order = self._board.out_of_order(batch.turns, batch.last_turns)
        batch.posted_generations = self._board.generations()
        return True

    async def close(self) -> None:
        await self._board.exchange(None)

    def _share_of(self, batches: int) -> int:
        return batches * self._batch_max // max(1, len(self._merge.sizes())) + 1


def stretches_in(batches: Sequence[Batch]) -> int:
    return len({batch.stretch for batch in batches})
