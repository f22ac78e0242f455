"""Whether Redis has what the stream has committed, and what was on the topic when Redis last changed.

A restart or a failover may have lost payments that only the API had counted so far. No offset shows that,
so decisions wait until the stream has passed that moment.
"""

import asyncio

import msgspec

from speculapro.consumer import progress
from speculapro.consumer.board import Board
from speculapro.consumer.ordering import LIVE_LEAD_MS
from speculapro.consumer.rollback import RedisBehind, require_caught_up
from speculapro.consumer.topic_guard import has_moved
from speculapro.features.keys import COMMON_PREFIXES, KEY_TTL_S
from speculapro.features.store import FeatureStore
from speculapro.records.normalise import clock_ms
from speculapro.services.kafka.admin import Topic
from speculapro.services.postgres.connect import Connection

_KEY = COMMON_PREFIXES[0] + b"server"
_COUNTS_FOR_MS = 1000  # nothing is counted later than this after a check has passed


class _Server(msgspec.Struct):
    """Kept in Redis for all API workers, even one that starts afterwards."""

    token: bytes  # which only the process that was serving then knows
    changed_ms: int


class StreamWatch:
    def __init__(self, store: FeatureStore) -> None:
        self.is_behind = False  # the stream is not reading live traffic
        self._store = store
        self._redis = store.redis
        self._epoch: int | None = None
        self._looking = asyncio.Lock()
        self._passed_ms = self._changed_ms = 0

    async def check(self, conn: Connection, topic: Topic) -> None:
        """Raises RedisBehind."""
        await require_caught_up(conn, self._store, topic.identity)
        async with self._looking:
            if (epoch := self._redis.epoch) != self._epoch and not self._redis.is_cluster:
                self._changed_ms, self._epoch = max(self._changed_ms, await self._last_change_ms()), epoch
        board = Board(self._redis, topic, 0)
        await board.exchange(None, topic.partitions)
        self.is_behind = board.is_behind(clock_ms() - LIVE_LEAD_MS)
        if self._changed_ms and board.is_behind(self._changed_ms):
            done = await progress.read(conn, "stream", topic.identity)
            if has_moved(done.values()):  # or there is no stream to wait for
                raise RedisBehind
        if self._changed_ms:  # or a worker that starts months later would wait for it again
            await self._save(_Server(self._redis.token, 0))
        self._passed_ms, self._changed_ms = clock_ms(), 0

    async def _last_change_ms(self) -> int:
        own_ms = min(clock_ms(), self._passed_ms + _COUNTS_FOR_MS) if self._passed_ms else 0
        [stored] = await self._redis.run([("GETEX", _KEY, "EX", KEY_TTL_S)])
        known = msgspec.msgpack.decode(stored, type=_Server) if stored else None
        if known and await self._redis.run([("SCRIPT", "EXISTS", known.token)]) == [[1]]:
            return max(own_ms, known.changed_ms)
        server = _Server(self._redis.token, own_ms or (clock_ms() if known else 0))
        await self._save(server)
        return server.changed_ms

    async def _save(self, server: _Server) -> None:
        await self._redis.run([("SET", _KEY, msgspec.msgpack.encode(server), "EX", KEY_TTL_S)])
