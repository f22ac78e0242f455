"""The stream role: every record is tallied, and every transaction is put to the rules."""

from functools import partial

from speculapro.errors import UserError
from speculapro.features.connection import REDIS_ERRORS, Connection, connect
from speculapro.settings import Settings
from speculapro.stream.evaluating import Evaluating
from speculapro.stream.loop import Job, consume
from speculapro.telemetry import log
from speculapro.telemetry.worker import Worker


async def run(settings: Settings, worker: Worker) -> None:
    redis = await _connect_redis(settings, worker)
    evaluating = Evaluating(settings, worker.metrics, redis)
    started = partial(log.info, "stream evaluator started", stream_worker=worker.index, topic=settings.topic)
    try:
        await consume(
            settings,
            worker,
            Job("stream", settings.stream_group, evaluating.handle, started, evaluating.tend),
        )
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
