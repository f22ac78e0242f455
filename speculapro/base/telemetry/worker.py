"""A worker's side of its link to the supervisor."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec
import psutil

from speculapro.base.telemetry.metrics import CPU, MEMORY, Metrics

_BEAT_INTERVAL_S = 0.25


class Report(msgspec.Struct):
    """What a worker sends up its pipe. Each one is also a heartbeat."""

    metrics: Metrics = msgspec.field(default_factory=Metrics)
    booted: bool = False
    ready: bool = False
    failure: str = ""  # why it could not start
    exit_code: int = 0


class Worker:
    """Handed to a role's `run`. `stopping` is set when the role should finish its work and return."""

    def __init__(
        self, index: int = 0, send: Callable[[Report], None] = lambda report: None, restarts: int = 0
    ) -> None:
        self.index = index
        self.restarts = restarts  # how many workers had this index before
        self.metrics = Metrics()
        self.stopping = asyncio.Event()
        self._send = send
        self._report = Report(self.metrics)
        self._process = psutil.Process()
        self._next_beat = 0.0

    def ready(self, able: bool = True) -> None:
        """Say that start-up is over, and from then on whether the worker is able to work."""
        if not self._report.booted or able != self._report.ready:
            self._report.booted, self._report.ready = True, able
            self.report()

    def beat(self) -> None:
        """Show that the role's loop is turning. Cheap enough to call on every turn."""
        if time.monotonic() >= self._next_beat:
            self.report()

    def report(self) -> None:
        self._next_beat = time.monotonic() + _BEAT_INTERVAL_S
        self.metrics.counters[CPU.name, ()] = time.process_time()
        self.metrics.set(MEMORY, self._process.memory_info().rss)
        self._send(self._report)

    def fail(self, message: str, exit_code: int) -> None:
        self._report.failure, self._report.exit_code = message, exit_code
        self.report()

    async def sleep(self, seconds: float) -> None:
        """Wait, beating meanwhile. A stop ends the wait."""
        deadline = time.monotonic() + seconds
        while not self.stopping.is_set() and (left := deadline - time.monotonic()) > 0:
            self.beat()
            with suppress(TimeoutError):
                await asyncio.wait_for(self.stopping.wait(), min(left, 1.0))
