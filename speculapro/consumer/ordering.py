"""Puts a worker's waiting messages in the order in which live traffic would have brought them. No I/O.

Kafka hands over long runs from one partition. A record that was sent when it happened belongs at its
Kafka timestamp. A file or a replay squeezes hours into one such timestamp, so each workspace's replayed
records form a timeline of their own, ordered by `occurred_at`. A partition always keeps its own order.
"""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from datetime import datetime
from heapq import heappop, heappush
from itertools import count
from operator import attrgetter

import msgspec
from confluent_kafka import Message

from speculapro.services.kafka.producer import REPLAY_HEADER
from speculapro.services.kafka.subscription import Polled

ON_TIME = ""  # the timeline of every workspace's records that were sent when they happened
REPLAYED_AFTER_MS = 60_000  # a record that is older than this when Kafka gets it is a replay
LIVE_FOR_MS = 3_000  # an on-time record that is taken this soon is live
LIVE_LEAD_MS = 5_000  # and waits only for partitions that are this far behind it
SLACK_MS = 10_000  # how much later than a record another may reach Kafka and still go before it
_DECIDING_RECORDS = 20  # how many records it takes to show that a workspace has begun or ended a replay
_MAX_REMEMBERED = 100_000
_FEW_TIMELINES = 16
_MAX_HOPS = 8


class Turn(msgspec.Struct, gc=False):
    """A message's place in the order."""

    message: Message
    partition: int
    timeline: str
    place_ms: int
    arrived_ms: int
    due_ms: int  # it goes once every partition is known up to this time
    follower: "Turn | None" = None  # the next on its partition and timeline
    is_live: bool = False
    is_taken: bool = False


class Position(msgspec.Struct):
    """How far a worker has appended."""

    offsets: dict[int, int]  # for each of its partitions
    known_ms: float  # it has in hand whatever had reached its otherwise empty partitions by then
    oldest_ms: float = math.inf  # when its oldest waiting record arrived
    fronts: dict[str, int] = {}  # the earliest place that is waiting, by timeline
    silent_ms: float = math.inf  # like `known_ms`, for the partitions that are no longer waited for

    def holds_back(self, turn: Turn) -> bool:
        """Whether the worker may yet append a record that goes before this one."""
        if self.known_ms < turn.due_ms:
            return True
        if turn.is_live:
            return self.oldest_ms < turn.due_ms
        if turn.timeline not in self.fronts:
            return self.oldest_ms < turn.arrived_ms
        return self.fronts[turn.timeline] < turn.place_ms and self.oldest_ms <= turn.arrived_ms + SLACK_MS


class _Partition:
    def __init__(self, offset: int) -> None:
        self.waiting: deque[Turn] = deque()
        self.taken = self.fetched = offset
        self.end: float = math.inf
        self.known_ms: float = 0
        self.surveys: deque[tuple[int, float]] = deque()  # ends that are not yet fetched, and their times
        self.is_silent = False
        self.arrived_ms = 0
        self.newest: dict[str, Turn] = {}  # of each timeline

    def catch_up(self) -> None:
        while self.surveys and self.surveys[0][0] <= self.fetched:
            self.known_ms, self.is_silent = self.surveys.popleft()[1], False


class _TenantAndTime(msgspec.Struct, gc=False):
    tenant: str
    occurred_at: datetime


_decode_tenant_and_time = msgspec.json.Decoder(_TenantAndTime).decode
_Heap = list[tuple[int, int, Turn]]


class PartitionMerge:
    def __init__(self, settle_ms: int) -> None:
        """A replayed record waits `settle_ms` for earlier ones. With 0, no record counts as a replay."""
        self.is_blocked = False  # the last `take` stopped at a record whose time has come
        self.needs_survey = False  # and not merely for want of a fetch
        self._settle_ms = settle_ms
        self._partitions: dict[int, _Partition] = {}
        # Of each partition they hold the first that is waiting, and some that have been taken.
        self._by_arrival: _Heap = []
        self._by_place: dict[str, _Heap] = defaultdict(list)
        self._on_time_scores: dict[str, int] = {}  # positive for a workspace that mostly sends on time
        self._sequence = count()

    def assign(self, partition: int, offset: int) -> None:
        self._partitions[partition] = _Partition(offset)

    def drop(self, partition: int) -> None:
        for turn in self._partitions.pop(partition).waiting if partition in self._partitions else ():
            turn.is_taken, turn.follower = True, None

    def add(self, polled: Polled, now_ms: int) -> None:
        for number, end in polled.ends.items():
            partition = self._partitions[number]
            for message in polled.messages.get(number, ()):
                self._add(number, partition, message, now_ms)
            partition.fetched = end
            partition.catch_up()

    def note_ends(self, ends: Mapping[int, int], asked_ms: float) -> None:
        for number in ends.keys() & self._partitions.keys():
            partition = self._partitions[number]
            partition.end = ends[number]
            if len(partition.newest) > _FEW_TIMELINES:  # each holds on to a message
                recent_ms = partition.arrived_ms - SLACK_MS
                kept = (
                    each
                    for each in partition.newest.values()
                    if not each.is_taken or each.arrived_ms >= recent_ms
                )
                partition.newest = {each.timeline: each for each in kept}
            if len(partition.surveys) > 1:
                partition.surveys.pop()
            partition.surveys.append((ends[number], asked_ms))
            partition.catch_up()

    def give_up_before(self, time_ms: float) -> list[int]:
        """Stop waiting for the empty partitions that are not known up to then, until a survey shows them."""
        silent = [
            number
            for number, each in self._partitions.items()
            if not each.waiting and not each.is_silent and each.known_ms < time_ms
        ]
        for number in silent:
            self._partitions[number].is_silent = True
        return silent

    def sizes(self) -> dict[int, int]:
        return {number: len(each.waiting) for number, each in self._partitions.items()}

    def is_short(self, wanted: int) -> bool:
        """Whether Kafka has more for a partition with fewer than this many waiting."""
        return any(
            len(each.waiting) < wanted and each.fetched < each.end for each in self._partitions.values()
        )

    def fetched_whole(self, least: int) -> list[int]:
        """The partitions that have more than this many waiting, and nothing more on Kafka."""
        return [
            n
            for n, each in self._partitions.items()
            if len(each.waiting) > least and each.fetched >= each.end
        ]

    def position(self) -> Position:
        position = Position(
            {number: each.taken for number, each in self._partitions.items()}, self._known_ms()
        )
        silent = (each for each in self._partitions.values() if each.is_silent)
        position.silent_ms = min((each.known_ms for each in silent), default=math.inf)
        if oldest := _first(self._by_arrival):
            position.oldest_ms = oldest.arrived_ms
        for timeline, heap in list(self._by_place.items()):
            if (front := _first(heap)) is None:
                del self._by_place[timeline]
            elif front.arrived_ms <= position.oldest_ms + SLACK_MS:
                position.fronts[timeline] = front.place_ms
        return position

    def take(self, limit: int, now_ms: int) -> list[Turn]:
        """The next messages, up to the first that an unseen record could go before."""
        taken: list[Turn] = []
        known_ms, self.is_blocked, self.needs_survey = self._known_ms(), False, False
        while len(taken) < limit and (oldest := _first(self._by_arrival)):
            turn = self._next_after(oldest)
            if not self._is_due(turn, known_ms, now_ms):
                self.is_blocked = turn.due_ms <= now_ms
                self.needs_survey = self.is_blocked and self._is_unsurveyed(turn.due_ms)
                if oldest.arrived_ms >= now_ms - LIVE_FOR_MS:
                    taken += self._take_live(limit - len(taken), known_ms, now_ms)
                break
            partition = self._take(turn)
            taken.append(turn)
            if not partition.waiting and not partition.is_silent:
                known_ms = min(known_ms, partition.known_ms)
        return taken

    def polled(self, turns: Iterable[Turn], *, is_last: bool) -> Polled:
        """Some of those just taken. With the last go the offsets without a record that follow."""
        polled = Polled()
        for turn in turns:
            polled.messages.setdefault(turn.partition, []).append(turn.message)
        for number, partition in self._partitions.items():
            ends = [(message.offset() or 0) + 1 for message in polled.messages.get(number, ())]
            if is_last and not partition.waiting and partition.fetched != partition.taken:
                ends.append(partition.fetched)
            if ends:
                polled.ends[number], partition.taken = max(ends), ends[-1]
        return polled

    def _add(self, number: int, partition: _Partition, message: Message, now_ms: int) -> None:
        stamp_ms = message.timestamp()[1]
        arrived_ms = max(partition.arrived_ms, stamp_ms if 0 < stamp_ms < now_ms else now_ms)
        partition.arrived_ms = arrived_ms
        timeline, place_ms = self._classify(message, arrived_ms)
        newest = partition.newest.get(timeline)
        if newest and place_ms < newest.place_ms and arrived_ms <= newest.arrived_ms + SLACK_MS:
            place_ms = newest.place_ms
        # Whatever its timestamp says, a record that an earlier survey did not find came after that.
        due_ms = int(max(arrived_ms, partition.known_ms + 1)) + self._settle_ms
        turn = partition.newest[timeline] = Turn(message, number, timeline, place_ms, arrived_ms, due_ms)
        if not partition.waiting:
            heappush(self._by_arrival, (arrived_ms, next(self._sequence), turn))
        partition.waiting.append(turn)
        if newest and not newest.is_taken:
            newest.follower = turn
        else:
            heappush(self._by_place[timeline], (place_ms, next(self._sequence), turn))

    def _classify(self, message: Message, arrived_ms: int) -> tuple[str, int]:
        if not self._settle_ms:
            return ON_TIME, arrived_ms
        try:
            seen = _decode_tenant_and_time(message.value() or b"")
            tenant, occurred_ms = seen.tenant.strip(), max(0, round(seen.occurred_at.timestamp() * 1000))
        except (msgspec.DecodeError, ValueError, OverflowError, RecursionError):
            return ON_TIME, arrived_ms  # decoding says what is wrong with it
        if len(self._on_time_scores) > _MAX_REMEMBERED:  # anyone can write any tenant
            self._on_time_scores.clear()
        score = self._on_time_scores.get(tenant, 0)
        if not tenant or occurred_ms >= arrived_ms - REPLAYED_AFTER_MS:
            self._on_time_scores[tenant] = min(score + 1, _DECIDING_RECORDS)
        elif score <= 0:
            self._on_time_scores[tenant] = -_DECIDING_RECORDS
            return tenant, occurred_ms
        elif REPLAY_HEADER in (message.headers() or ()):
            return tenant, occurred_ms
        else:
            self._on_time_scores[tenant] = score - 1
        return ON_TIME, arrived_ms

    def _next_after(self, oldest: Turn) -> Turn:
        """The earliest on the oldest record's timeline or, if others are in its way, on theirs."""
        head = oldest
        for _ in range(_MAX_HOPS):
            front = _first(self._by_place[head.timeline])
            if front is None or front.arrived_ms > oldest.arrived_ms + SLACK_MS:
                break
            head = self._partitions[front.partition].waiting[0]
            if head is front or head.timeline == ON_TIME:  # which is at most a moment early
                break
        return head

    def _is_due(self, turn: Turn, known_ms: float, now_ms: int) -> bool:
        if not turn.timeline and now_ms - LIVE_FOR_MS <= turn.arrived_ms <= known_ms + LIVE_LEAD_MS:
            turn.is_live, turn.due_ms = True, turn.arrived_ms - LIVE_LEAD_MS
        return turn.due_ms <= known_ms

    def _take_live(self, limit: int, known_ms: float, now_ms: int) -> list[Turn]:
        """Live records do not wait while another partition's replayed record settles."""
        taken: list[Turn] = []
        for partition in self._partitions.values():
            waiting = partition.waiting
            while waiting and len(taken) < limit and self._is_due(waiting[0], known_ms, now_ms):
                if not waiting[0].is_live:
                    break
                taken.append(waiting[0])
                self._take(waiting[0])
        return taken

    def _take(self, turn: Turn) -> _Partition:
        partition = self._partitions[turn.partition]
        waiting, follower = partition.waiting, turn.follower
        waiting.popleft().is_taken, turn.follower = True, None
        if waiting:
            heappush(self._by_arrival, (waiting[0].arrived_ms, next(self._sequence), waiting[0]))
        if follower:
            heappush(self._by_place[turn.timeline], (follower.place_ms, next(self._sequence), follower))
        return partition

    def _is_unsurveyed(self, time_ms: int) -> bool:
        return any(
            (each.surveys[-1][1] if each.surveys else each.known_ms) < time_ms
            for each in self._partitions.values()
        )

    def _known_ms(self) -> float:
        empty = (each for each in self._partitions.values() if not each.waiting and not each.is_silent)
        return min((each.known_ms for each in empty), default=math.inf)


def _first(heap: _Heap) -> Turn | None:
    while heap and heap[0][2].is_taken:
        heappop(heap)
    return heap[0][2] if heap else None


def last_of(turns: Iterable[Turn]) -> list[Turn]:
    """A few of them, such that a position which holds back any holds back one of these."""
    groups: dict[tuple[str, bool], list[Turn]] = defaultdict(list)
    for turn in turns:
        groups[turn.timeline, turn.is_live].append(turn)
    measures = [attrgetter(name) for name in ("place_ms", "arrived_ms", "due_ms")]
    return [max(group, key=measure) for group in groups.values() for measure in measures]
