"""Lets a test stop a worker at an exact point of a batch. Python loads it through PYTHONPATH.

The file named by TRIPWIRE holds a point and a signal. The first worker to reach that point with
records in hand takes the file, leaves its PID beside it, and signals itself.
"""

import os
import signal
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

from speculapro.consumer.batch import Batch

WIRE = Path(os.environ["TRIPWIRE"])
real_step, real_transaction = Batch.step, Batch.transaction


def reach(batch, point):
    with suppress(FileNotFoundError):
        wanted, name = WIRE.read_text().split()
        if wanted == point and batch.fresh:
            WIRE.rename(WIRE.with_suffix(f".{os.getpid()}"))
            os.kill(os.getpid(), signal.Signals[name])


@contextmanager
def step(batch, name):
    with real_step(batch, name):
        yield
    reach(batch, f"after-{name}")


@asynccontextmanager
async def transaction(batch, conn):
    async with real_transaction(batch, conn):
        yield
        reach(batch, "before-commit")
    reach(batch, "after-commit")


Batch.step, Batch.transaction = step, transaction
