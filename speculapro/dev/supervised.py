"""A supervisor run as a child process, and what can be seen of it from outside."""

import os
import subprocess
import sys
from collections.abc import Mapping
from http.client import HTTPConnection
from pathlib import Path
from typing import Self

import psutil
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from speculapro.base.errors import Unavailable
from speculapro.servers.process import HOST, Launch, free_port, log_tail, spawn, wait_until

_STOP_TIMEOUT_S = 60


def child_environment(settings: Mapping[str, str]) -> dict[str, str]:
    """Ours, with these settings and no others: the shell's may name real servers."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name == "SP_CACHE_DIR" or not name.startswith(("SP_", "NOTIFY_SOCKET", "WATCHDOG_"))
    }
    return inherited | dict(settings)


class Supervised:
    """Starts at once, by default on free ports. Entering waits until it is ready; leaving stops it."""

    def __init__(
        self,
        directory: Path,
        env: Mapping[str, str],
        role: str = "stream",
        workers: int = 1,
        python: str = sys.executable,
        port: int = 0,
    ) -> None:
        self.role = role
        self.metrics_port, self.api_port = free_port(), port or free_port()
        self._log = directory / f"{role}-{self.metrics_port}.log"
        address = f"{HOST}:{self.api_port}"
        ports = {"SP_METRICS_ADDR": f"{HOST}:{self.metrics_port}", "SP_API_ADDR": address}
        if role == "console":
            ports["SP_CONSOLE_ADDR"] = address
        argv = [python, "-m", "speculapro_supervisor", "--role", role, "--workers", str(workers)]
        launch = Launch(name=role, argv=argv, cwd=str(directory), ready_text="supervisor started")
        self._started_text = launch.ready_text
        self.process = spawn(launch, self._log, tied=True, env=child_environment({**env, **ports}))
        self.pid = self.process.pid

    @property
    def api_url(self) -> str:
        return f"http://{HOST}:{self.api_port}"

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def worker_pids(self) -> list[int]:
        """Oldest first."""
        return [child.pid for child in sorted(psutil.Process(self.pid).children(), key=_age)]

    def get(self, path: str) -> tuple[int, str]:
        connection = HTTPConnection(HOST, self.metrics_port, timeout=30)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def metrics(self) -> list[Sample]:
        families = text_string_to_metric_families(self.get("/metrics")[1])
        return [sample for family in families for sample in family.samples]

    def total(self, name: str, **labels: str) -> float:
        """The sum of a metric's series that have these labels."""
        return sum(s.value for s in self.metrics() if s.name == name and labels.items() <= s.labels.items())

    def failure(self, what: str) -> Unavailable:
        return Unavailable(f"the {self.role} supervisor {what}: {log_tail(self.log())}")

    def require_running(self) -> None:
        if self.process.poll() is not None:
            raise self.failure("exited")

    def wait_until_ready(self) -> None:
        def ready() -> bool:
            self.require_running()
            return self._started_text in self.log() and self.get("/readyz")[0] == 200

        wait_until(ready, f"the {self.role} workers (see {self._log})", timeout_s=120)

    def stop(self) -> int:
        """Ask it to drain, and return its exit code."""
        self.process.terminate()
        try:
            return self.process.wait(_STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            self.process.kill()
            return self.process.wait()

    def __enter__(self) -> Self:
        try:
            self.wait_until_ready()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def _age(process: psutil.Process) -> tuple[float, int]:
    return process.create_time(), process.pid
