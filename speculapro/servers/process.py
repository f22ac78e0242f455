"""One server process, kept on disk so that a later command can stop it or start it again."""

import ctypes
import os
import random
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import psutil

from speculapro.base.errors import Unavailable, UserError

HOST = "127.0.0.1"
START_TIMEOUT_S = 180
STOP_TIMEOUT_S = 30
_PR_SET_PDEATHSIG = 1
_ports_given: set[int] = set()
# Linux signals a tied child when the thread that started it ends. This one lasts as long as we do.
_lasting_thread = ThreadPoolExecutor(1)


class Launch(msgspec.Struct, kw_only=True):
    name: str  # of its .pid and .log files
    argv: list[str]
    cwd: str
    ready_text: str  # in its log, so that waiting never talks to a stranger on the same port
    stop_signal: int = signal.SIGTERM
    user: int | None = None


def free_port() -> int:
    """A port below the ephemeral range, which no outgoing connection takes while its server is stopped."""
    while True:
        port = random.SystemRandom().randrange(12_000, 32_000)
        if port not in _ports_given:
            with suppress(OSError), socket.socket() as probe:
                probe.bind((HOST, port))
                _ports_given.add(port)
                return port


def wait_until(condition: Callable[[], object], what: str, timeout_s: float = START_TIMEOUT_S) -> None:
    deadline = time.monotonic() + timeout_s
    pause_s = 0.005
    while not condition():
        if time.monotonic() > deadline:
            raise Unavailable(f"waited {timeout_s:g} s for {what}")
        time.sleep(pause_s)
        pause_s = min(pause_s * 1.5, 0.1)


def spawn(
    launch: Launch, log: Path, *, tied: bool, env: dict[str, str] | None = None
) -> "subprocess.Popen[bytes]":
    """Start a process in its own session. A tied one gets its stop signal when we end, even by kill -9."""
    prctl = ctypes.CDLL(None).prctl
    with log.open("ab") as output:
        popen: Callable[[], subprocess.Popen[Any]] = partial(
            subprocess.Popen,
            launch.argv,
            cwd=launch.cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            user=launch.user,
            group=launch.user,
            extra_groups=None if launch.user is None else [],
            preexec_fn=partial(prctl, _PR_SET_PDEATHSIG, int(launch.stop_signal)) if tied else None,
        )
        on_main_thread = threading.current_thread() is threading.main_thread()
        return popen() if on_main_thread else _lasting_thread.submit(popen).result()


def log_tail(text: str) -> str:
    return " | ".join(line.strip() for line in text.strip().splitlines()[-3:])[-400:]


class Process:
    def __init__(self, directory: Path, launch: Launch) -> None:
        self.launch = launch
        self.log = directory / f"{launch.name}.log"
        self._pid_file = directory / f"{launch.name}.pid"
        self._birth_file = directory / f"{launch.name}.birth"
        self._child: subprocess.Popen[bytes] | None = None
        self._log_offset = 0

    @property
    def pid(self) -> int | None:
        """None unless the very process that we started is running: PIDs are reused."""
        if self._child:
            self._child.poll()
        try:
            pid, born = self._birth_file.read_text().split(maxsplit=1)
        except (FileNotFoundError, ValueError):
            return None
        return int(pid) if birth(int(pid)) == born else None

    def start(self, *, tied: bool) -> None:
        self.skip_log()
        try:
            self._child = spawn(self.launch, self.log, tied=tied)
        except OSError as error:
            raise Unavailable(f"cannot start {self.launch.name}: {error}; has it been moved?") from None
        self._birth_file.write_text(f"{self._child.pid} {birth(self._child.pid)}")
        self._pid_file.write_text(f"{self._child.pid}\n")

    def skip_log(self) -> None:
        """Make `wait_for_log` ignore what has been written so far."""
        self._log_offset = self.log.stat().st_size if self.log.exists() else 0

    def wait_for_log(self, text: str) -> None:
        def logged() -> bool:
            running = self.pid is not None
            with self.log.open("rb") as log:
                log.seek(self._log_offset)
                written = log.read().decode(errors="replace")
            if not running:
                raise Unavailable(f"{self.launch.name} exited: {log_tail(written)} (see {self.log})")
            return text in written

        wait_until(logged, f"{self.launch.name} (see {self.log})")

    def send(self, number: int) -> None:
        if pid := self.pid:
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def stop(self) -> None:
        family = self._family()
        self.send(self.launch.stop_signal)
        self.send(signal.SIGCONT)  # it may have been frozen
        with suppress(UserError):
            wait_until(lambda: self.pid is None, self.launch.name, STOP_TIMEOUT_S)
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()  # psutil refuses a PID that has been reused
        wait_until(lambda: self.pid is None, f"{self.launch.name} to stop", STOP_TIMEOUT_S)
        if self._child:
            self._child.wait()
        self._pid_file.unlink(missing_ok=True)
        self._birth_file.unlink(missing_ok=True)

    def _family(self) -> list[psutil.Process]:
        if pid := self.pid:
            with suppress(psutil.NoSuchProcess):
                return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
        return []


def birth(pid: int) -> str | None:
    """The boot and the clock tick at which a live process began. Unlike its date, this never shifts."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    threads, start_tick = int(fields[16]), fields[18]
    if state == "Z" and threads <= 1:  # until its last thread has gone, it still holds its port
        return None
    return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()} {start_tick}"
