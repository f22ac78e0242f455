"""The order in which live traffic would have brought a backlog's messages. kernel/merge.py puts them in it.

Kafka hands over long runs from one partition. A record that was sent when it happened belongs at its
Kafka timestamp. A file or a replay squeezes hours into one such timestamp, so each workspace's replayed
records form a timeline of their own, ordered by `occurred_at`. A partition always keeps its own order.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter

import msgspec

from speculapro.consumer.kernel.turns import Turn

ON_TIME = ""  # the timeline of every workspace's records that were sent when they happened
REPLAYED_AFTER_MS = 60_000  # a record that is older than this when Kafka gets it is a replay
LIVE_FOR_MS = 3_000  # an on-time record that is taken this soon is live
LIVE_LEAD_MS = 5_000  # and waits only for partitions that are this far behind it
SLACK_MS = 10_000  # how much later than a record another may reach Kafka and still go before it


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


def last_of(turns: Iterable[Turn]) -> list[Turn]:
    """A few of them, such that a position which holds back any holds back one of these."""
    groups: dict[tuple[str, bool], list[Turn]] = defaultdict(list)
    for turn in turns:
        groups[turn.timeline, turn.is_live].append(turn)
    measures = [attrgetter(name) for name in ("place_ms", "arrived_ms", "due_ms")]
    return [max(group, key=measure) for group in groups.values() for measure in measures]
