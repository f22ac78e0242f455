"""The stream role: every record is tallied, and every transaction is put to the rules."""

from speculapro.errors import UserError
from speculapro.features.connection import REDIS_ERRORS, Connection, connect
from speculapro.settings import Settings
from speculapro.stream.evaluating import Evaluating
from speculapro.stream.loop import consume
from speculapro.telemetry import log
from speculapro.telemetry.worker import Worker


async def run(settings: Settings, worker: Worker) -> None:
    redis = await _connect_redis(settings, worker)
    try:
        await consume(settings, worker, Evaluating(settings, worker, redis))
    finally:
        await redis.close()


async def _connect_redis(settings: Settings, worker: Worker) -> Connection:
    try:
        redis = await connect(settings.redis)
        await redis.ping()
        for warning in await redis.warnings() if worker.index == 0 else []:
            log.warn(f"stream: {warning}")
    except REDIS_ERRORS as error:
        raise UserError(f"Redis: {log.describe(error)}; run `speculapro doctor`") from None
    return redis
