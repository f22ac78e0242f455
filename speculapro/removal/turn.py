"""A worker's child: one workspace's erasures, and then a while of its retention."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from uuid import UUID

import msgspec
import psycopg
from redis.exceptions import RedisClusterException, RedisError

from speculapro.base.errors import Unavailable
from speculapro.base.settings import RedisSettings
from speculapro.base.telemetry import log
from speculapro.detection.serving import serve_on_postgres
from speculapro.removal import erasing, retention
from speculapro.removal.pending import Done
from speculapro.services.postgres.connect import connect
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import registry
from speculapro.workspace.access.requester import Requester

SQL = load_queries(__file__)
_TURN_S = 60  # after which other workspaces get theirs


class Order(msgspec.Struct):
    db_url: str
    workspace: str
    redis: RedisSettings


async def take_turn(order: Order) -> Done | None:
    """None if another worker has the workspace in hand."""
    async with await connect(order.db_url) as conn:
        by, done = Requester(conn, await registry.find(conn, order.workspace)), Done()
        if not await by.execute(SQL["take_turn"]):
            return None
        for id in await by.fetch_all(lambda id: UUID(id), SQL["erasures"]):
            async with _noting(done, partial(erasing.note_failure, by, id)):
                if not (order.redis.url or order.redis.addrs):
                    raise Unavailable("the worker needs SP_REDIS_URL to erase")
                done.erasures += (await erasing.carry_out(by, order.redis, id)).status == "done"
        if await by.execute(SQL["is_retention_due"]):
            async with _noting(done, partial(retention.note_failure, by)):
                done.rows = (await retention.run_pass(by, _TURN_S)).total()
        return done


@asynccontextmanager
async def _noting(done: Done, note_failure: Callable[[str], Awaitable[None]]) -> AsyncIterator[None]:
    """One failure must not hold up the rest, and is shown where the work was asked for."""
    try:
        yield
    except (Unavailable, psycopg.Error, RedisError, RedisClusterException) as error:
        done.errors.append(str(error) if isinstance(error, Unavailable) else log.describe(error))
        await note_failure(done.errors[-1])


if __name__ == "__main__":
    serve_on_postgres(Order, take_turn)
