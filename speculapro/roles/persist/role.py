"""The persist role: every record is stored once, or moved to the dead-letter topic."""

from speculapro.base.settings import Settings
from speculapro.base.telemetry.worker import Worker
from speculapro.consumer.batch import Batch
from speculapro.consumer.job import Job
from speculapro.consumer.loop import consume
from speculapro.roles.persist.job import Storing
from speculapro.services.postgres.connect import Connection


class _Persisting(Job):
    role, first_line = "persist", "persister started"
    gather_s = 0.25  # no alert waits for the persister, and a small batch costs nearly as much as a large one

    def __init__(self, settings: Settings, worker: Worker) -> None:
        self.group = settings.persist_group
        self._storing = Storing(settings, worker.metrics)

    async def handle(self, conn: Connection, batch: Batch) -> None:
        await self._storing.handle(conn, batch)


async def run(settings: Settings, worker: Worker) -> None:
    await consume(settings, worker, _Persisting(settings, worker))
