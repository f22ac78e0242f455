"""One worker's place: the process that fills it now, and what outlasts that process."""

import math
import os
import signal
from dataclasses import dataclass, field

import msgspec

from speculapro.base.telemetry.metrics import RESTARTS, WORKER_READY, Metrics
from speculapro.base.telemetry.worker import Report
from speculapro_supervisor.child import LENGTH_BYTES

_FIRST_BACKOFF_S = 0.25
_MAX_BACKOFF_S = 30.0
_STABLE_AFTER_S = 60.0

_decode_report = msgspec.msgpack.Decoder(Report).decode


@dataclass
class Process:
    pid: int
    pipe: int
    started_at: float
    heard_at: float
    report: Report = field(default_factory=Report)
    ending: str = ""  # why the supervisor is ending it: hung, reload or stop
    kill_at: float = math.inf
    _unread: bytes = b""

    def listen(self, now: float) -> bool:
        """Take in what the worker has sent. False once it has closed the pipe."""
        while True:
            try:
                data = os.read(self.pipe, 1 << 16)
            except BlockingIOError:
                return True
            if not data:
                return False
            self.heard_at = now
            self._unread += data
            while len(self._unread) >= (end := LENGTH_BYTES + int.from_bytes(self._unread[:LENGTH_BYTES])):
                self.report = _decode_report(self._unread[LENGTH_BYTES:end])
                self._unread = self._unread[end:]

    def end(self, reason: str, first: signal.Signals, kill_at: float) -> None:
        self.ending, self.kill_at = reason, min(self.kill_at, kill_at)
        os.kill(self.pid, first)


class Slot:
    def __init__(self, index: int) -> None:
        self.index = index
        self.process: Process | None = None
        self.start_at = 0.0
        self._backoff_s = 0.0
        self._carried = Metrics()  # so that counters never fall when a worker is replaced
        for reason in ("exit", "hung", "reload"):
            self._carried.add(RESTARTS, 0, reason)

    @property
    def restarts(self) -> int:
        return int(self._carried.total(RESTARTS))

    @property
    def booted(self) -> bool:
        return self.process is not None and self.process.report.booted and not self.process.ending

    @property
    def ready(self) -> bool:
        return self.booted and self.process is not None and self.process.report.ready

    def vacate(self, process: Process, now: float) -> float:
        """Note the process's end, and return how long its successor must wait."""
        self.process = None
        self._carried.absorb(process.report.metrics)
        if process.ending != "stop":
            self._carried.add(RESTARTS, 1, process.ending or "exit")
        if process.ending == "reload":
            self._backoff_s = 0.0
        elif process.report.booted and now - process.started_at > _STABLE_AFTER_S:
            self._backoff_s = _FIRST_BACKOFF_S
        else:
            self._backoff_s = min(_MAX_BACKOFF_S, max(_FIRST_BACKOFF_S, self._backoff_s * 2))
        self.start_at = now + self._backoff_s
        return self._backoff_s

    def metrics(self) -> Metrics:
        live = self.process.report.metrics if self.process else Metrics()
        total = Metrics(gauges=dict(live.gauges))
        total.absorb(self._carried)
        total.absorb(live)
        total.set(WORKER_READY, self.ready)
        return total
