"""Keeps workers in step: a record is read only once all of them have appended what goes before it.

Each posts its position on a board in Redis. Appending never waits for reading, so the worker that is
furthest behind can always go on.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from time import monotonic, time
from uuid import uuid4

import msgspec

from speculapro.base.telemetry import log
from speculapro.consumer.kernel.turns import Turn
from speculapro.consumer.ordering import Position
from speculapro.consumer.switch import Generations, oldest_of
from speculapro.features.keys import COMMON_PREFIXES
from speculapro.features.scripts import script
from speculapro.services.kafka.admin import Topic
from speculapro.services.redis import RedisClient

_STANDSTILL_US = 300_000


class Post(msgspec.Struct):
    position: Position
    asks: bool = False  # for everyone to survey their partitions
    is_full: bool = False  # it appends no more until it can read
    posted_us: int = 0  # by Redis's clock
    generations: Generations = {}  # the oldest that its unfinished batches were appended to


@dataclass
class _Wait:
    """For one partition that holds us back."""

    offset: int
    since: float
    seen_at: float = 0.0
    holds_live: bool = False  # then moving on slowly buys it no more time
    is_over: bool = False


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Post).decode


class Board:
    def __init__(self, redis: RedisClient, topic: Topic, patience_s: float) -> None:
        self.posts: list[Post] = []
        self._redis = redis
        self._topic = topic
        self._patience_s = patience_s
        self._name = uuid4().bytes
        self._waits: dict[int, _Wait] = {}
        self._still: tuple[list[dict[int, int]], int] = [], 0  # everyone's offsets, and since when

    @property
    def is_asked(self) -> bool:
        """A worker that has stopped posting no longer asks."""
        newest_us = max((post.posted_us for post in self.posts), default=0)
        return any(post.asks and post.posted_us > newest_us - 2_000_000 for post in self.posts)

    async def exchange(self, post: Post | None, partitions: int = 0) -> None:
        """Post ours, or withdraw it, and read the others'."""
        name, entry = f"board:{self._topic.identity}".encode(), _encode(post) if post else b""
        [reply] = await self._redis.run([script("post", COMMON_PREFIXES[0], name, self._name, entry)])
        self.posts, unowned = [], set(range(partitions))
        for entry in sorted(reply[1::2], reverse=True):  # a partition is with whoever claimed it last
            each = _decode(entry[8:])
            each.posted_us = int.from_bytes(entry[:8])
            offsets = each.position.offsets
            if owned := unowned.intersection(offsets):
                each.position.offsets = {number: offsets[number] for number in owned}
                self.posts.append(each)
                unowned -= owned
        if unowned:
            self.posts.append(Post(Position(dict.fromkeys(unowned, -1), -math.inf)))

    def ahead_of(self, turns: Sequence[Turn]) -> list[Post]:
        """Those who have yet to append something that goes before one of these."""
        return [post for post in self.posts if any(map(post.position.holds_back, turns))]

    def awaited(self, turns: Sequence[Turn]) -> list[Post]:
        """Those of `ahead_of` who are still worth waiting for."""
        now, ahead = monotonic(), self.ahead_of(turns)
        # One batch of a stretch may need nothing of a partition that holds back the next.
        self._waits = {
            n: wait for n, wait in self._waits.items() if now < wait.seen_at + 2 * self._patience_s
        }
        recent_ms = (time() - self._patience_s) * 1000
        is_live = any(not turn.timeline and turn.arrived_ms > recent_ms for turn in turns)
        awaited = []
        for post in ahead:
            offsets = post.position.offsets
            waits = {
                number: self._waits.get(number) or _Wait(offset, now) for number, offset in offsets.items()
            }
            has_moved = any(offsets[number] > wait.offset for number, wait in waits.items())
            for number, wait in waits.items():
                wait.offset, wait.holds_live = max(wait.offset, offsets[number]), wait.holds_live or is_live
                wait.seen_at = now
                if has_moved and not wait.holds_live:
                    wait.since, wait.is_over = now, False
            self._waits |= waits
            if any(now < wait.since + self._patience_s for wait in waits.values()):
                awaited.append(post)
            elif not all(wait.is_over for wait in waits.values()):
                log.warn("stream: going on without partitions that are behind", partitions=len(waits))
                for wait in waits.values():
                    wait.is_over = True
        return awaited

    def end_waits(self) -> None:
        self._waits = {}

    def out_of_order(self, turns: Sequence[Turn], last: Sequence[Turn]) -> set[int]:
        """The `id`s of the messages that would be read without some that may go before them."""
        silent_ms = min((post.position.silent_ms for post in self.posts), default=math.inf)
        if not (ahead := self.ahead_of(last)) and silent_ms == math.inf:
            return set()
        return {
            id(turn.message)
            for turn in turns
            if silent_ms < turn.due_ms or any(post.position.holds_back(turn) for post in ahead)
        }

    def generations(self) -> Generations:
        return oldest_of(post.generations for post in self.posts)

    def is_behind(self, time_ms: int) -> bool:
        """Whether a record that reached Kafka before then may still be waiting."""
        positions = [post.position for post in self.posts]
        return any(min(each.known_ms, each.oldest_ms, each.silent_ms) < time_ms for each in positions)

    def is_deadlocked(self, awaited: Sequence[Post]) -> bool:
        """Workspaces that are replayed together can each be behind on another worker."""
        offsets = sorted((post.position.offsets for post in self.posts), key=min)
        if offsets != self._still[0]:
            self._still = offsets, max(post.posted_us for post in self.posts)
        return all(post.is_full and post.posted_us > self._still[1] + _STANDSTILL_US for post in awaited)
