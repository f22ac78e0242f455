"""The supervisor's one loop: wait, reap, judge, respawn. It has no threads and no clients."""

import gc
import math
import os
import selectors
import signal
import time
from collections.abc import Callable
from functools import partial
from http import HTTPStatus

from setproctitle import setproctitle

from speculapro.base.errors import ConfigError, UserError
from speculapro.base.settings import Settings
from speculapro.base.telemetry import log
from speculapro_supervisor import exposition
from speculapro_supervisor.child import DUMP_STACK, Role, become_worker
from speculapro_supervisor.endpoint import Endpoint, Page, plain
from speculapro_supervisor.slot import Process, Slot
from speculapro_supervisor.systemd import Notifier

_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGCHLD)
_TICK_S = 0.2
_BOOT_TIMEOUT_S = 60.0
_DUMP_TIME_S = 0.5


class Supervisor:
    def __init__(
        self, role: str, run: Role, settings: Settings, read_settings: Callable[[], Settings]
    ) -> None:
        self._role = role
        self._run = run
        self._settings = settings
        self._read_settings = read_settings
        self._slots = [Slot(index) for index in range(settings.stream_workers)]
        self._notifier = Notifier()
        self._to_reload: list[Slot] = []
        self._reloading: Slot | None = None
        self._started = False
        self._stopping = False
        self._refusal: UserError | None = None
        self._exit_code = 0

    def run(self) -> int:
        self._open()
        while not self._stopping or any(slot.process for slot in self._slots):
            self._respawn()
            for key, _ in self._selector.select(_TICK_S):
                key.data()
            now = time.monotonic()
            self._reap(now)
            self._end_the_overdue(now)
            self._announce_start()
            self._reload_next(now)
            self._endpoint.drop_slow_clients(now)
            self._notifier.ping(now)
        if self._refusal:
            raise self._refusal
        log.info("supervisor stopped", role=self._role)
        return self._exit_code

    def _open(self) -> None:
        log.configure(self._settings.log_format)
        self._selector = selectors.PollSelector()  # unlike epoll, it shares no state with forked children
        pages = {"/metrics": self._metrics, "/healthz": lambda: plain(HTTPStatus.OK), "/readyz": self._ready}
        self._endpoint = Endpoint(self._settings.metrics_addr, self._selector, pages)
        self._signal_pipe = os.pipe()
        for end in self._signal_pipe:
            os.set_blocking(end, False)
        # The interpreter writes each signal's number to the pipe, and the loop acts on it.
        signal.set_wakeup_fd(self._signal_pipe[1])
        for number in _SIGNALS:
            signal.signal(number, lambda *_: None)
        self._selector.register(self._signal_pipe[0], selectors.EVENT_READ, self._take_signals)
        setproctitle(f"speculapro-supervisor: {self._role}")
        for warning in self._settings.warnings:
            log.warn(f"config: {warning}")
        gc.freeze()  # or each worker's first collection would copy the pages that they share

    def _take_signals(self) -> None:
        for number in os.read(self._signal_pipe[0], 1024):
            if number == signal.SIGINT and self._stopping:
                self._stop(timeout_s=0)
            elif number in (signal.SIGTERM, signal.SIGINT) and not self._stopping:
                log.info("supervisor stopping", role=self._role, signal=signal.Signals(number).name)
                self._stop(self._settings.stop_timeout_s)
            elif number == signal.SIGHUP and not self._stopping:
                self._reload()

    def _respawn(self) -> None:
        for slot in self._slots:
            if slot.process is None and not self._stopping and time.monotonic() >= slot.start_at:
                try:
                    self._spawn(slot)
                except OSError as error:
                    slot.start_at = time.monotonic() + 5
                    log.error("cannot start a worker", worker=slot.index, err=error)

    def _spawn(self, slot: Slot) -> None:
        ours, theirs = os.pipe()
        parent = os.getpid()
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        try:
            if (pid := os.fork()) == 0:
                self._close_inherited(ours)
                become_worker(
                    self._role, self._run, self._settings, slot.index, slot.restarts, theirs, parent
                )
        except OSError:
            os.close(ours)
            raise
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
            os.close(theirs)
        os.set_blocking(ours, False)
        now = time.monotonic()
        slot.process = Process(pid, ours, started_at=now, heard_at=now)
        self._selector.register(ours, selectors.EVENT_READ, partial(self._listen, slot.process))

    def _close_inherited(self, pipe: int) -> None:
        """In the child."""
        self._endpoint.close()
        for descriptor in (pipe, *self._signal_pipe, *(s.process.pipe for s in self._slots if s.process)):
            os.close(descriptor)

    def _listen(self, process: Process) -> None:
        if not process.listen(time.monotonic()):
            self._selector.unregister(process.pipe)

    def _reap(self, now: float) -> None:
        for slot in self._slots:
            if (process := slot.process) and (ended := os.waitpid(process.pid, os.WNOHANG))[0]:
                process.listen(now)
                if process.pipe in self._selector.get_map():
                    self._selector.unregister(process.pipe)
                os.close(process.pipe)
                self._handle_exit(slot, process, os.waitstatus_to_exitcode(ended[1]), now)

    def _handle_exit(self, slot: Slot, process: Process, code: int, now: float) -> None:
        backoff_s, report = slot.vacate(process, now), process.report
        if self._stopping:
            self._exit_code = self._exit_code or int(code != 0)
        elif report.failure and not self._started:
            self._refusal = (ConfigError if report.exit_code == 2 else UserError)(report.failure)
            self._stop(self._settings.stop_timeout_s)
        elif process.ending != "reload":
            cause = report.failure or (f"killed by signal {-code}" if code < 0 else f"exit code {code}")
            log.error(
                "worker exited, restarting",
                worker=slot.index,
                pid=process.pid,
                err=cause,
                backoff=f"{backoff_s:g}s",
            )

    def _end_the_overdue(self, now: float) -> None:
        for slot in self._slots:
            if (process := slot.process) is None:
                continue
            limit_s = max(self._settings.worker_timeout_s, 0 if process.report.booted else _BOOT_TIMEOUT_S)
            if now >= process.kill_at:
                if process.ending != "hung":
                    log.error("worker did not stop in time, killing it", worker=slot.index, pid=process.pid)
                process.kill_at = math.inf
                os.kill(process.pid, signal.SIGKILL)
            elif not process.ending and now - process.heard_at > limit_s:
                process.listen(now)  # it may be the supervisor that was held up
                if process.heard_at < now:
                    log.error("worker hung, replacing it", worker=slot.index, silent=f"{limit_s:g}s")
                    process.end("hung", DUMP_STACK, now + _DUMP_TIME_S)

    def _announce_start(self) -> None:
        if not self._started and all(slot.booted for slot in self._slots):
            self._started = True
            workers = len(self._slots)
            log.info("supervisor started", role=self._role, workers=workers, metrics=self._endpoint.address)
            self._notifier.send("READY=1", f"STATUS={workers} {self._role} workers")

    def _reload(self) -> None:
        try:
            self._settings = self._read_settings()
        except UserError as error:
            log.error("reload refused, workers left running", err=str(error))
            return
        log.configure(self._settings.log_format)
        log.info("restarting workers one at a time", role=self._role)
        self._to_reload = list(self._slots)

    def _reload_next(self, now: float) -> None:
        """A replacement that cannot start holds up the rest, which go on with the old settings."""
        if self._stopping or (self._reloading and not self._reloading.booted):
            return
        if self._to_reload:
            self._reloading = self._to_reload.pop(0)
            if (process := self._reloading.process) and not process.ending:
                process.end("reload", signal.SIGTERM, now + self._settings.stop_timeout_s)
        elif self._reloading:
            self._reloading = None
            log.info("workers restarted", role=self._role)

    def _stop(self, timeout_s: float) -> None:
        self._stopping = True
        self._notifier.send("STOPPING=1")
        for slot in self._slots:
            if slot.process:
                slot.process.end("stop", signal.SIGTERM, time.monotonic() + timeout_s)

    def _metrics(self) -> Page:
        body = exposition.render({slot.index: slot.metrics() for slot in self._slots})
        return HTTPStatus.OK, exposition.CONTENT_TYPE, body

    def _ready(self) -> Page:
        if waiting := [str(slot.index) for slot in self._slots if not slot.ready]:
            return plain(HTTPStatus.SERVICE_UNAVAILABLE, f"workers not ready: {', '.join(waiting)}")
        return plain(HTTPStatus.OK)
