"""The worker role. Children and tasks do its work, so its own loop only claims, reports and counts."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

import psycopg

from speculapro.base.settings import Settings
from speculapro.base.telemetry import log
from speculapro.base.telemetry.metrics import Metrics
from speculapro.base.telemetry.worker import Worker
from speculapro.consumer import reports
from speculapro.consumer.database import Database
from speculapro.roles.worker.deliveries import Deliveries
from speculapro.roles.worker.removal import Removal
from speculapro.roles.worker.scheduled_rules import ScheduledRules
from speculapro.roles.worker.screening import CustomerScreening
from speculapro.services.postgres.connect import Connection
from speculapro.web import waiting

_TURN_S = 0.25
_REPORT_EVERY_S = 3.0
_LAST_WORD_S = 1.0


class Job(Protocol):
    async def turn(self, conn: Connection) -> None:
        """Starts what is due, and does not wait for it."""

    async def measure(self, conn: Connection) -> None:
        """Every few seconds."""

    async def stop(self) -> None: ...


_JOBS: tuple[Callable[[Settings, Metrics], Job], ...] = (
    ScheduledRules,
    CustomerScreening,
    Deliveries,
    Removal,
)


async def run(settings: Settings, worker: Worker) -> None:
    database = Database(settings)
    jobs: list[Job] = [job(settings, worker.metrics) for job in _JOBS]
    await database.check()
    # A task, so that a stop need not wait for a server that is frozen.
    turning = asyncio.create_task(_keep_turning(database, worker, jobs))
    await asyncio.wait([turning, asyncio.create_task(worker.stopping.wait())], return_when="FIRST_COMPLETED")
    if turning.done():
        turning.result()
    turning.cancel()
    await asyncio.gather(*(job.stop() for job in jobs))
    with suppress(psycopg.Error, TimeoutError):
        await waiting.finish_by(_withdraw(Database(settings)), waiting.now() + _LAST_WORD_S)


async def _keep_turning(database: Database, worker: Worker, jobs: list[Job]) -> None:
    throttle, report_at = log.Throttle(30), 0.0
    while not worker.stopping.is_set():
        try:
            async with database.session() as conn:
                for job in jobs:
                    await job.turn(conn)
                if waiting.now() >= report_at:
                    for job in jobs:
                        await job.measure(conn)
                    await reports.save(conn, "worker", worker, set(), "")
                    report_at = waiting.now() + _REPORT_EVERY_S
        except (psycopg.Error, TimeoutError) as error:
            worker.ready(False)
            report_at = 0.0  # only a write shows that the server is fit again
            if throttle.allows("trouble"):
                log.warn("worker: PostgreSQL is unavailable", err=error)
        else:
            worker.ready()
        await worker.sleep(_TURN_S)


async def _withdraw(database: Database) -> None:
    async with database.session() as conn:
        await reports.withdraw(conn, "worker")
    await database.close()
