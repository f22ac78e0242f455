"""The local stack, with a user's commands and supervisors pointed at it."""

import os
import subprocess
import sys
import time
import uuid
from collections.abc import Callable
from pathlib import Path

import psutil

from speculapro.dev.stack import Stack
from speculapro.dev.supervised import Supervised, child_environment
from tests.support.database import admit_tests, all_rows

BROKER = os.environ.get("SP_TEST_KAFKA") or "builtin"
SPECULAPRO = str(Path(sys.executable).with_name("speculapro"))


def speculapro(*args, env=None, check=True, **options) -> subprocess.CompletedProcess[str]:
    """Run the installed command with no settings but `env`."""
    done = subprocess.run(
        [SPECULAPRO, *map(str, args)],
        env=child_environment(env or {}),
        capture_output=True,
        text=True,
        **{"timeout": 300} | options,
    )
    assert not check or done.returncode == 0, f"{args} exited with {done.returncode}:\n{done.stderr}"
    return done


def eventually(condition: Callable[[], object], timeout_s: float = 90):
    """Return the condition's first true value."""
    deadline, pause_s = time.monotonic() + timeout_s, 0.02
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still {value!r} after {timeout_s} s"
        time.sleep(pause_s)
        pause_s = min(pause_s * 1.5, 0.25)
    return value


def is_running(pid: int) -> bool:
    """A zombie has ended: in a container, nothing may ever reap it."""
    try:
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.NoSuchProcess:
        return False


def fresh_name() -> str:
    """For a workspace that no other test uses."""
    return f"w{uuid.uuid4().hex[:12]}"


class StackUnderTest(Stack):
    def up(self, **options):
        admit_tests(super().up(**options).servers["postgres"])
        return self

    @property
    def all_rows_url(self) -> str:
        return all_rows(self.settings.db_url)

    def run(self, *args, env=None, check=True, **options) -> subprocess.CompletedProcess[str]:
        """`check=False` for a command that should fail; `env` adds settings; `input` is standard input."""
        return speculapro(*args, env=self.env | (env or {}), check=check, **options)

    def supervisor(self, role: str = "stream", workers: int = 1, **env: str) -> Supervised:
        return Supervised(self.directory, self.env | env, role, workers)
