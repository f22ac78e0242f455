"""The API role. Its workers share one port."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from typing import Any

from speculapro.base.errors import Unavailable, UserError
from speculapro.base.settings import Settings
from speculapro.base.telemetry import log
from speculapro.base.telemetry.worker import Worker
from speculapro.roles.api.app import Api
from speculapro.roles.api.backend import OUTAGES, Backend, cause_of
from speculapro.roles.api.decisions import Decisions
from speculapro.roles.api.outbox import Outbox
from speculapro.services.postgres.connect import open_pool
from speculapro.services.postgres.migrate import check_hash_key, require_current
from speculapro.services.redis import RedisClient
from speculapro.web import waiting
from speculapro.web.serving import listen

_CONNECTIONS = 4
_REFRESH_EVERY_S = 1.0
_REFRESH_LIMIT_S = 30.0
_PREPARE_AT_START_S = 15.0  # the other workspaces' rules are compiled while the worker answers
_PREPARE_EVERY_S = 0.1
_CHECK_EVERY_S = 0.1
_FOLLOW_TOPIC_EVERY_S = 10.0
_SAVE_EVERY_S = 0.1
_SAVE_LIMIT_S = 5.0


async def run(settings: Settings, worker: Worker) -> None:
    async with AsyncExitStack() as stack:
        try:
            backend = await _open_backend(settings, worker, stack)
        except OUTAGES as error:
            server = "PostgreSQL" if cause_of(error) == "postgres" else "Redis"
            raise Unavailable(f"{server}: {log.describe(error)}; run `speculapro doctor`") from None
        decisions = Decisions(backend)
        stack.push_async_callback(_save, decisions)  # after the last request has been answered
        app = Api(backend, decisions).application()
        await listen(app, settings.api_addr, "SP_API_ADDR", settings.stop_timeout_s, stack)
        log.info("api started", api_worker=worker.index, addr="{}:{}".format(*settings.api_addr))
        worker.ready()
        for chore in (
            _keep_fresh(backend, worker),
            _keep_preparing(backend),
            _keep_saving(decisions),
            _repeat(backend.store.settle, _SAVE_EVERY_S),  # the stream settles the same rows
            _repeat(backend.check_caught_up, _CHECK_EVERY_S),  # so that no decision has to
            _repeat(backend.outbox.follow_topic, _FOLLOW_TOPIC_EVERY_S),
        ):
            stack.callback(asyncio.create_task(chore).cancel)
        while not worker.stopping.is_set():
            await worker.sleep(0.25)


async def _open_backend(settings: Settings, worker: Worker, stack: AsyncExitStack) -> Backend:
    pool = await open_pool(settings.db_url, max_size=_CONNECTIONS)
    stack.push_async_callback(pool.close, 1.0)
    await pool.resize(_CONNECTIONS, _CONNECTIONS)  # a decision has no time to wait for a new one
    async with pool.connection() as conn:
        await require_current(conn)
        await check_hash_key(conn, settings.hash_key)
    redis = RedisClient(settings.redis)
    stack.push_async_callback(redis.close)
    outbox = Outbox(settings)
    stack.callback(outbox.close)
    backend = Backend(settings, worker.metrics, pool, redis, outbox)
    await backend.refresh()
    until = time.monotonic() + _PREPARE_AT_START_S
    while time.monotonic() < until and not worker.stopping.is_set() and await backend.prepare_next():
        worker.beat()
    return backend


async def _keep_fresh(backend: Backend, worker: Worker) -> None:
    throttle = log.Throttle(30)
    while True:
        await asyncio.sleep(_REFRESH_EVERY_S)
        try:
            await waiting.finish_by(backend.refresh(), waiting.now() + _REFRESH_LIMIT_S)
            await waiting.finish_by(backend.check_caught_up(), waiting.now() + _REFRESH_LIMIT_S)
        except Exception as error:
            worker.ready(False)
            if throttle.allows("trouble"):
                log.warn("api: a service is unavailable", err=error)
        else:
            worker.ready()


async def _keep_preparing(backend: Backend) -> None:
    while True:
        started_s, pause_s = time.thread_time(), _PREPARE_EVERY_S
        with suppress(*OUTAGES):  # `_keep_fresh` reports those
            if await waiting.finish_by(backend.prepare_next(), waiting.now() + _REFRESH_LIMIT_S):
                pause_s = min(1.0, 2 * (time.thread_time() - started_s))  # most of the time is the requests'
        await asyncio.sleep(pause_s)


async def _keep_saving(decisions: Decisions) -> None:
    while True:
        await asyncio.sleep(_SAVE_EVERY_S if await _save(decisions) else _SAVE_LIMIT_S)


async def _repeat(chore: Callable[[], Coroutine[Any, Any, None]], every_s: float) -> None:
    while True:
        await asyncio.sleep(every_s)
        with suppress(*OUTAGES, UserError):  # `_keep_fresh` reports those
            await waiting.finish_by(chore(), waiting.now() + _REFRESH_LIMIT_S)


async def _save(decisions: Decisions) -> bool:
    try:
        await waiting.finish_by(decisions.save(), waiting.now() + _SAVE_LIMIT_S)
    except Exception as error:
        log.warn("api: decisions are not saved yet", err=error)
        return False
    return True
