"""The real supervisor with a role that needs no servers. Files in the working directory steer it."""

import asyncio
import sys
import time
from pathlib import Path

from speculapro.base.errors import UserError
from speculapro.base.settings import load
from speculapro.base.telemetry import log
from speculapro.base.telemetry.metrics import DELAY, LAG, RECORDS
from speculapro_supervisor.supervisor import Supervisor


def told(name, worker):
    return Path(name).exists() or Path(f"{name}-{worker.index}").exists()


def stuck_in_a_call():
    time.sleep(600)


async def run(settings, worker):
    if told("refuse", worker):
        raise UserError("the toy refuses to start")
    while told("hold", worker):
        await worker.sleep(0.01)
    worker.metrics.add(RECORDS, 10)
    worker.metrics.set(LAG, 7, "3")
    worker.metrics.observe_all(DELAY, [0.001, 0.3, 9999])
    log.info("toy started", group=settings.stream_group)
    while not worker.stopping.is_set():
        worker.ready(not told("unable", worker))
        if told("hang", worker):
            Path(f"hang-{worker.index}").unlink()
            stuck_in_a_call()
        await worker.sleep(0.01)
    while told("linger", worker):
        await asyncio.sleep(0.01)
    log.info("toy drained")


if __name__ == "__main__":
    try:
        sys.exit(Supervisor("toy", run, load(Path("env")), lambda: load(Path("env"))).run())
    except UserError as error:
        sys.exit(f"error: {error}")
