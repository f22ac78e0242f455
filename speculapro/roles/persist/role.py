"""The persist role: every record is stored once, or moved to the dead-letter topic."""

from speculapro.base.settings import Settings
from speculapro.base.telemetry.worker import Worker
from speculapro.consumer.loop import consume
from speculapro.roles.persist.job import PersistJob


async def run(settings: Settings, worker: Worker) -> None:
    await consume(settings, worker, PersistJob(settings, worker.metrics))
