"""Where the servers' programs come from: PATH, else conda-forge by way of a cache."""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from speculapro.base.errors import Unavailable, UserError
from speculapro.servers.process import log_tail

NOBODY = 65534


def cache_directory() -> Path:
    if chosen := os.environ.get("SP_CACHE_DIR"):
        return Path(chosen).absolute()
    if os.geteuid() == 0:  # PostgreSQL then runs as nobody, who cannot enter root's home
        return Path("/var/cache/speculapro")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "speculapro"


def run(argv: list[str], failure: str, *, user: int | None = None, cwd: Path | str = "/") -> str:
    """Run a set-up step to its end and return what it printed."""
    try:
        done = subprocess.run(
            argv,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            user=user,
            group=user,
            extra_groups=None if user is None else [],
        )
    except OSError as error:
        raise Unavailable(f"{failure}: {error}") from None
    if done.returncode:
        raise Unavailable(f"{failure}: {log_tail(done.stdout)}")
    return done.stdout


def on_path(program: str, version: str, at_least: int, *, user: int | None = None) -> Path | None:
    """The program, if `user` can run it and the pattern `version` finds a new enough major version."""
    found = shutil.which(program)
    if not found:
        return None
    path = Path(found).absolute()
    try:
        match = re.search(version, run([str(path), "--version"], program, user=user))
    except UserError:
        return None
    return path if match and int(match[1]) >= at_least else None


def cached(name: str, title: str, fill: Callable[[Path], object]) -> Path:
    """A folder of the cache, filled once however many processes ask at the same time."""
    folder = cache_directory() / name
    complete = folder / ".complete"
    if complete.exists():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with (folder.parent / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                print(f"Downloading {title} into {folder}, once.", file=sys.stderr)
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                complete.touch()
    except OSError as error:
        raise Unavailable(f"cannot keep {title} in {folder}: {error.strerror}; set SP_CACHE_DIR") from None
    return folder


def from_conda_forge(name: str, title: str, requirement: str) -> Path:
    """The bin folder of a conda-forge package."""

    def install(prefix: Path) -> None:
        # In a child: rattler starts threads and an event loop, and our caller may fork or be in a loop.
        argv = [sys.executable, "-m", "speculapro.servers.conda", requirement, str(prefix)]
        run(argv, f"cannot download {title}; put it on PATH, or try again when conda-forge is reachable")

    return cached(name, title, install) / "bin"
