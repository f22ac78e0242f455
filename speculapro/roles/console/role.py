"""The console role. Its workers share one port, and keep nothing between requests."""

import asyncio
from contextlib import AsyncExitStack, suppress

import psycopg

from speculapro.backtest import jobs
from speculapro.base.errors import ConfigError, Unavailable
from speculapro.base.settings import Settings
from speculapro.base.telemetry import log
from speculapro.base.telemetry.worker import Worker
from speculapro.consumer import reports
from speculapro.roles.console.app import application
from speculapro.roles.console.console import Console
from speculapro.services.postgres.connect import Pool, borrow, bypasses_security, open_pool
from speculapro.services.postgres.migrate import require_current
from speculapro.web import waiting
from speculapro.web.serving import listen

_CONNECTIONS = 8
_REPORT_EVERY_S = 3.0
_REPORT_LIMIT_S = 10.0
# A statement that the server ends is rolled back, so the person can be told that nothing changed.
_SESSION = "SET statement_timeout = '30s'; SET lock_timeout = '10s'"


async def run(settings: Settings, worker: Worker) -> None:
    async with AsyncExitStack() as stack:
        try:
            pool = await open_pool(settings.db_url, _CONNECTIONS, settings=_SESSION)
            stack.push_async_callback(pool.close, 1.0)
            await _check_database(pool)
        except psycopg.OperationalError as error:
            raise Unavailable(f"PostgreSQL: {log.describe(error)}; run `speculapro doctor`") from None
        stack.push_async_callback(jobs.stop_own_backtests)
        app = application(Console(settings, pool, worker.metrics))
        await listen(app, settings.console.addr, "SP_CONSOLE_ADDR", settings.stop_timeout_s, stack)
        log.info("console started", console_worker=worker.index, addr="{}:{}".format(*settings.console.addr))
        reporting = asyncio.create_task(_keep_reporting(pool, worker))
        while not worker.stopping.is_set():
            await worker.sleep(0.25)
        reporting.cancel()
        with suppress(psycopg.Error, TimeoutError):
            await waiting.finish_by(_report(pool, None), waiting.now() + 1)


async def _check_database(pool: Pool) -> None:
    async with borrow(pool) as conn:
        await require_current(conn)
        if await bypasses_security(conn):
            raise ConfigError(
                f"config: {conn.info.user} bypasses row-level security, which keeps the console's users"
                " to their workspaces; set SP_DB_URL to speculapro_app"
            )


async def _keep_reporting(pool: Pool, worker: Worker) -> None:
    throttle = log.Throttle(30)
    while True:
        try:
            await waiting.finish_by(_report(pool, worker), waiting.now() + _REPORT_LIMIT_S)
        except (psycopg.Error, TimeoutError) as error:
            worker.ready(False)
            if throttle.allows("trouble"):
                log.warn("console: PostgreSQL is unavailable", err=error)
        else:
            worker.ready()
        await asyncio.sleep(_REPORT_EVERY_S)


async def _report(pool: Pool, worker: Worker | None) -> None:
    try:
        async with borrow(pool) as conn:
            await reports.save_console(conn, worker)
    except psycopg.OperationalError:
        await pool.check()  # its other connections are probably dead too
        raise
