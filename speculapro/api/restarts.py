"""After Redis restarts or fails over, decisions wait until the stream has read what was on the topic then.

Redis may have lost payments that only the API had counted so far. No offset shows that, and a decision
that did without them would fix values that are too low for the stream as well.
"""

import asyncio
import time

import msgspec

from speculapro.db.connect import Connection
from speculapro.features.connection import Connection as Redis
from speculapro.features.keys import COMMON_PREFIXES, KEY_TTL_S
from speculapro.kafka.admin import Admin
from speculapro.settings import Settings
from speculapro.stream import progress, reports
from speculapro.stream.rollback import RedisBehind

_KEY = COMMON_PREFIXES[0] + b"server"


class _Server(msgspec.Struct):
    """Kept in Redis for all API workers, even one that starts afterwards."""

    token: bytes  # which only the process that was serving then knows
    topic_identity: str = ""
    ends: dict[int, int] = {}
    wait_until_s: float = 0.0


class Restarts:
    def __init__(self, settings: Settings, redis: Redis) -> None:
        self._settings = settings
        self._redis = redis
        self._epoch: int | None = None
        self._server = _Server(b"")
        self._looking = asyncio.Lock()

    async def require_passed(self, conn: Connection) -> None:
        if self._redis.is_cluster:
            return
        async with self._looking:
            if (epoch := self._redis.epoch) != self._epoch:
                self._server, self._epoch = await self._look(conn), epoch
        server = self._server
        if time.time() < server.wait_until_s:
            done = await progress.next_offsets(conn, "stream", server.topic_identity)
            if any(done.get(number, 0) < end for number, end in server.ends.items()):
                raise RedisBehind
            server.wait_until_s = 0.0

    async def _look(self, conn: Connection) -> _Server:
        [stored] = await self._redis.run([("GETEX", _KEY, "EX", KEY_TTL_S)])
        server = _Server(self._redis.token)
        if stored:
            known = msgspec.msgpack.decode(stored, type=_Server)
            if await self._redis.run([("SCRIPT", "EXISTS", known.token)]) == [[1]]:
                return known
            if await reports.recent(conn, "stream"):  # or there is nobody to wait for
                server.topic_identity, server.ends = await asyncio.to_thread(self._ends)
                server.wait_until_s = time.time() + self._settings.order_wait_s
        await self._redis.run([("SET", _KEY, msgspec.msgpack.encode(server), "EX", KEY_TTL_S)])
        return server

    def _ends(self) -> tuple[str, dict[int, int]]:
        admin = Admin(self._settings, 2.0)
        topic = admin.topic(self._settings.topic)
        return topic.identity, admin.end_offsets(topic.name, range(topic.partitions))
