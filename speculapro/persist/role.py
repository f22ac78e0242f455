"""The persist role: every record is stored once, or moved to the dead-letter topic."""

from functools import partial

from speculapro.persist.storing import Storing
from speculapro.settings import Settings
from speculapro.stream.loop import Job, consume
from speculapro.telemetry import log
from speculapro.telemetry.worker import Worker

# No alert waits for the persister, and a small batch costs nearly as much as a large one.
_GATHER_S = 0.25


async def run(settings: Settings, worker: Worker) -> None:
    storing = Storing(settings, worker.metrics)
    started = partial(log.info, "persister started", persist_worker=worker.index, topic=settings.topic)
    job = Job("persist", settings.persist_group, storing.handle, started, gather_s=_GATHER_S)
    await consume(settings, worker, job)
