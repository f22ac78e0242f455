"""Puts a worker's waiting messages in the order that ordering.py describes. No I/O."""

import math
from collections import deque
from collections.abc import Iterable, Mapping
from datetime import datetime

import cython
import msgspec
from confluent_kafka import Message

from speculapro.consumer.ordering import (
    LIVE_FOR_MS,
    LIVE_LEAD_MS,
    ON_TIME,
    REPLAYED_AFTER_MS,
    SLACK_MS,
    Position,
)
from speculapro.services.kafka.producer import REPLAY_HEADER
from speculapro.services.kafka.subscription import Polled

if not cython.compiled:  # otherwise the .pxd file supplies them
    from speculapro.consumer.kernel.turns import Heap, Turn

_SLACK_MS = cython.declare(cython.longlong, SLACK_MS)
_DECIDING_RECORDS = 20  # how many records it takes to show that a workspace has begun or ended a replay
_MAX_REMEMBERED = 100_000
_FEW_TIMELINES = 16
_MAX_HOPS = cython.declare(cython.int, 8)


@cython.final
@cython.cclass
class _Partition:
    waiting: deque[Turn]
    taken: cython.longlong
    fetched: cython.longlong
    end: cython.double
    known_ms: cython.double
    surveys: deque[tuple[int, float]]  # ends that are not yet fetched, and their times
    is_silent: cython.bint
    arrived_ms: cython.longlong
    newest: dict[str, Turn]  # of each timeline

    def __init__(self, offset: int) -> None:
        self.waiting, self.surveys, self.newest = deque(), deque(), {}
        self.taken = self.fetched = offset
        self.end = math.inf
        self.known_ms = self.arrived_ms = 0
        self.is_silent = False

    def catch_up(self) -> None:
        while self.surveys and self.surveys[0][0] <= self.fetched:
            self.known_ms, self.is_silent = self.surveys.popleft()[1], False


class _TenantAndTime(msgspec.Struct, gc=False):
    tenant: str
    occurred_at: datetime


_decode_tenant_and_time = msgspec.json.Decoder(_TenantAndTime).decode


@cython.final
@cython.cclass
class PartitionMerge:
    is_blocked = cython.declare(cython.bint, visibility="readonly")  # at a record whose time has come
    needs_survey = cython.declare(cython.bint, visibility="readonly")  # and not merely for want of a fetch
    _settle_ms: cython.longlong
    # Of each partition they hold the first that is waiting, and some that have been taken. They come before
    # the partitions, so as to be freed first: otherwise a turn would free its followers by recursion.
    _by_arrival: Heap
    _by_place: dict[str, Heap]
    _partitions: dict[int, _Partition]
    _on_time_scores: dict[str, int]  # positive for a workspace that mostly sends on time

    def __init__(self, settle_ms: int) -> None:
        """A replayed record waits `settle_ms` for earlier ones. With 0, no record counts as a replay."""
        self.is_blocked = self.needs_survey = False
        self._settle_ms = settle_ms
        self._by_arrival, self._by_place, self._partitions, self._on_time_scores = Heap(), {}, {}, {}

    def assign(self, partition: int, offset: int) -> None:
        self._partitions[partition] = _Partition(offset)

    def drop(self, partition: int) -> None:
        dropped: _Partition | None = self._partitions.pop(partition, None)
        turn: Turn
        for turn in dropped.waiting if dropped else ():
            turn.is_taken, turn.follower = True, None

    def add(self, polled: Polled, now_ms: int) -> None:
        for number, end in polled.ends.items():
            partition: _Partition = self._partitions[number]
            for message in polled.messages.get(number, ()):
                self._add(number, partition, message, now_ms)
            partition.fetched = end
            partition.catch_up()

    def note_ends(self, ends: Mapping[int, int], asked_ms: float) -> None:
        turn: Turn
        for number in ends.keys() & self._partitions.keys():
            partition: _Partition = self._partitions[number]
            partition.end = ends[number]
            # Each holds on to a message.
            for turn in list(partition.newest.values()) if len(partition.newest) > _FEW_TIMELINES else ():
                if turn.is_taken and turn.arrived_ms < partition.arrived_ms - _SLACK_MS:
                    del partition.newest[turn.timeline]
            if len(partition.surveys) > 1:
                partition.surveys.pop()
            partition.surveys.append((ends[number], asked_ms))
            partition.catch_up()

    def give_up_before(self, time_ms: float) -> list[int]:
        """Stop waiting for the empty partitions that are not known up to then, until a survey shows them."""
        silent = []
        each: _Partition
        for number, each in self._partitions.items():
            if not each.waiting and not each.is_silent and each.known_ms < time_ms:
                each.is_silent = True
                silent.append(number)
        return silent

    def workspaces(self) -> int:
        """That it has met so far."""
        return len(self._on_time_scores)

    def sizes(self) -> dict[int, int]:
        return {number: _size_of(each) for number, each in self._partitions.items()}

    def is_short(self, wanted: int) -> bool:
        """Whether Kafka has more for a partition with fewer than this many waiting."""
        return any(_size_of(each) < wanted and _has_more(each) for each in self._partitions.values())

    def fetched_whole(self, least: int) -> list[int]:
        """The partitions that have more than this many waiting, and nothing more on Kafka."""
        return [n for n, each in self._partitions.items() if _size_of(each) > least and not _has_more(each)]

    def position(self) -> Position:
        position = Position({}, self._known_ms())
        each: _Partition
        for number, each in self._partitions.items():
            position.offsets[number] = each.taken
            if each.is_silent:
                position.silent_ms = min(position.silent_ms, each.known_ms)
        if oldest := self._by_arrival.first():
            position.oldest_ms = oldest.arrived_ms
        heap: Heap
        for timeline, heap in list(self._by_place.items()):
            front: Turn | None = heap.first()
            if front is None:
                del self._by_place[timeline]
            elif front.arrived_ms <= position.oldest_ms + SLACK_MS:
                position.fronts[timeline] = front.place_ms
        return position

    def take(self, limit: cython.Py_ssize_t, now_ms: cython.longlong) -> list[Turn]:
        """The next messages, up to the first that an unseen record could go before."""
        taken: list[Turn] = []
        known_ms: cython.double = self._known_ms()
        self.is_blocked = self.needs_survey = False
        while len(taken) < limit:
            oldest: Turn | None = self._by_arrival.first()
            if oldest is None:
                break
            turn: Turn = self._next_after(oldest)
            if not _is_due(turn, known_ms, now_ms):
                self.is_blocked = turn.due_ms <= now_ms
                self.needs_survey = self.is_blocked and self._is_unsurveyed(turn.due_ms)
                if oldest.arrived_ms >= now_ms - LIVE_FOR_MS:
                    taken += self._take_live(limit - len(taken), known_ms, now_ms)
                break
            partition: _Partition = self._take(turn)
            taken.append(turn)
            if not partition.waiting and not partition.is_silent:
                known_ms = min(known_ms, partition.known_ms)
        return taken

    def polled(self, turns: Iterable[Turn], *, is_last: bool) -> Polled:
        """Some of those just taken. With the last go the offsets without a record that follow."""
        polled = Polled()
        turn: Turn
        for turn in turns:
            polled.messages.setdefault(turn.partition, []).append(turn.message)
        partition: _Partition
        for number, partition in self._partitions.items():
            ends = [(message.offset() or 0) + 1 for message in polled.messages.get(number, ())]
            if is_last and not partition.waiting and partition.fetched != partition.taken:
                ends.append(partition.fetched)
            if ends:
                polled.ends[number], partition.taken = max(ends), ends[-1]
        return polled

    @cython.cfunc
    def _add(
        self, number: int, partition: _Partition, message: Message, now_ms: cython.longlong
    ) -> cython.void:
        stamp_ms: cython.longlong = message.timestamp()[1]
        partition.arrived_ms = max(partition.arrived_ms, stamp_ms if 0 < stamp_ms < now_ms else now_ms)
        arrived_ms: cython.longlong = partition.arrived_ms
        place_ms: cython.longlong
        timeline, place_ms = self._classify(message, arrived_ms)
        newest: Turn | None = partition.newest.get(timeline)
        if newest is not None and place_ms < newest.place_ms and arrived_ms <= newest.arrived_ms + _SLACK_MS:
            place_ms = newest.place_ms
        # Whatever its timestamp says, a record that an earlier survey did not find came after that.
        due_ms: cython.longlong = max(arrived_ms, cython.cast(cython.longlong, partition.known_ms) + 1)
        timeline = timeline if newest is None else newest.timeline  # one copy of the text
        turn: Turn = Turn(message, number, timeline, place_ms, arrived_ms, due_ms + self._settle_ms)
        partition.newest[timeline] = turn
        if not partition.waiting:
            self._by_arrival.push(arrived_ms, turn)
        partition.waiting.append(turn)
        if newest is not None and not newest.is_taken:
            newest.follower = turn
        else:
            self._on_timeline(timeline).push(place_ms, turn)

    @cython.cfunc
    def _on_timeline(self, timeline: str) -> Heap:
        if timeline not in self._by_place:
            self._by_place[timeline] = Heap()
        return self._by_place[timeline]

    @cython.cfunc
    def _classify(self, message: Message, arrived_ms: cython.longlong) -> tuple[str, int]:
        try:
            seen = _decode_tenant_and_time(message.value() or b"")
            tenant, occurred_ms = seen.tenant.strip(), max(0, round(seen.occurred_at.timestamp() * 1000))
        except (msgspec.DecodeError, ValueError, OverflowError, RecursionError):
            return ON_TIME, arrived_ms  # decoding says what is wrong with it
        if len(self._on_time_scores) > _MAX_REMEMBERED:  # anyone can write any tenant
            self._on_time_scores.clear()
        score = self._on_time_scores.get(tenant, 0)
        if not (tenant and self._settle_ms) or occurred_ms >= arrived_ms - REPLAYED_AFTER_MS:
            self._on_time_scores[tenant] = min(score + 1, _DECIDING_RECORDS)
        elif score <= 0:
            self._on_time_scores[tenant] = -_DECIDING_RECORDS
            return tenant, occurred_ms
        elif REPLAY_HEADER in (message.headers() or ()):
            return tenant, occurred_ms
        else:
            self._on_time_scores[tenant] = score - 1
        return ON_TIME, arrived_ms

    @cython.cfunc
    def _next_after(self, oldest: Turn) -> Turn:
        """The earliest on the oldest record's timeline or, if others are in its way, on theirs."""
        head: Turn = oldest
        for _ in range(_MAX_HOPS):
            front: Turn | None = self._on_timeline(head.timeline).first()
            if front is None or front.arrived_ms > oldest.arrived_ms + _SLACK_MS:
                break
            partition: _Partition = self._partitions[front.partition]
            head = partition.waiting[0]
            if head is front or head.timeline == ON_TIME:  # which is at most a moment early
                break
        return head

    def _take_live(self, limit: int, known_ms: float, now_ms: int) -> list[Turn]:
        """Live records do not wait while another partition's replayed record settles."""
        taken: list[Turn] = []
        partition: _Partition
        for partition in self._partitions.values():
            waiting = partition.waiting
            while waiting and len(taken) < limit and _is_due(waiting[0], known_ms, now_ms):
                if not waiting[0].is_live:
                    break
                taken.append(waiting[0])
                self._take(waiting[0])
        return taken

    @cython.cfunc
    def _take(self, turn: Turn) -> _Partition:
        partition: _Partition = self._partitions[turn.partition]
        first: Turn = partition.waiting.popleft()
        follower: Turn | None = turn.follower
        first.is_taken, turn.follower = True, None
        if partition.waiting:
            first = partition.waiting[0]
            self._by_arrival.push(first.arrived_ms, first)
        if follower is not None:
            self._on_timeline(turn.timeline).push(follower.place_ms, follower)
        return partition

    def _is_unsurveyed(self, time_ms: int) -> bool:
        return any(_surveyed_ms(each) < time_ms for each in self._partitions.values())

    def _known_ms(self) -> float:
        known_ms = math.inf
        each: _Partition
        for each in self._partitions.values():
            if not each.waiting and not each.is_silent:
                known_ms = min(known_ms, each.known_ms)
        return known_ms


@cython.cfunc
def _is_due(turn: Turn, known_ms: cython.double, now_ms: cython.longlong) -> cython.bint:
    if not turn.timeline and now_ms - LIVE_FOR_MS <= turn.arrived_ms <= known_ms + LIVE_LEAD_MS:
        turn.is_live, turn.due_ms = True, turn.arrived_ms - LIVE_LEAD_MS
    return turn.due_ms <= known_ms


def _size_of(partition: _Partition) -> int:
    return len(partition.waiting)


def _has_more(partition: _Partition) -> bool:
    return partition.fetched < partition.end


def _surveyed_ms(partition: _Partition) -> float:
    return partition.surveys[-1][1] if partition.surveys else partition.known_ms
