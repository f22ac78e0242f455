"""The stream role: every record is tallied, and every transaction is put to the rules."""

import gc

from speculapro.base.errors import Unavailable
from speculapro.base.kernel.memory import keep_freed_memory
from speculapro.base.settings import Settings
from speculapro.base.telemetry import log
from speculapro.base.telemetry.worker import Worker
from speculapro.consumer.loop import consume
from speculapro.roles.stream.job import StreamJob
from speculapro.services.redis import REDIS_ERRORS, RedisClient


async def run(settings: Settings, worker: Worker) -> None:
    gc.set_threshold(200_000, 5, 20)  # above what a backlog's batches hold, none of which is a cycle
    keep_freed_memory()
    redis = await _connect_redis(settings, worker)
    try:
        await consume(settings, worker, StreamJob(settings, worker, redis))
    finally:
        await redis.close()


async def _connect_redis(settings: Settings, worker: Worker) -> RedisClient:
    try:
        redis = RedisClient(settings.redis)
        await redis.ping()
        for warning in await redis.warnings() if worker.index == 0 else []:
            log.warn(f"stream: {warning}")
    except REDIS_ERRORS as error:
        raise Unavailable(f"Redis: {log.describe(error)}; run `speculapro doctor`") from None
    return redis
