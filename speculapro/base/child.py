"""Work in a process of its own, for a server that must neither fork nor stand still.

The request goes to the child's standard input, so that no secret is on a command line.
"""

import asyncio
import ctypes
import logging
import os
import shutil
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from subprocess import PIPE
from tempfile import TemporaryDirectory
from typing import TypeVar

import msgspec

from speculapro.base.errors import Unavailable, UserError

Request = TypeVar("Request")
_PR_SET_PDEATHSIG = 1
_NICENESS = 10
_STOP_TIMEOUT_S = 5
_REFUSED = 3  # the exit code with which the last line of standard error is meant for the user
log = logging.getLogger(__name__)


async def run_child(module: str, request: object, timeout_s: float) -> bytes:
    """The reply of a module that calls `serve`. However this ends, the child and its files are gone."""
    try:
        with TemporaryDirectory(prefix="speculapro-child-", ignore_cleanup_errors=True) as scratch:
            child = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", module, str(os.getpid()), scratch),
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                env=os.environ | {"TMPDIR": scratch},
                start_new_session=True,
            )
            try:
                async with asyncio.timeout(timeout_s):
                    reply, errors = await child.communicate(msgspec.json.encode(request))
            finally:
                await _end(child)
    except TimeoutError:
        raise Unavailable(f"it was stopped after {timeout_s:,g} s; give it less to do") from None
    except OSError as error:
        raise Unavailable(f"no process could be started for it: {error.strerror}") from None
    said = errors.decode(errors="replace").strip()
    if child.returncode == _REFUSED:
        raise Unavailable(said.rpartition("\n")[2])
    if child.returncode:
        log.warning("%s ended with status %s: %s", module, child.returncode, said[-4000:])
        raise Unavailable("its process ended early; check that there is memory free, and see the log")
    return reply


async def _end(child: asyncio.subprocess.Process) -> None:
    try:
        with suppress(ProcessLookupError, TimeoutError):
            child.terminate()
            await asyncio.wait_for(child.wait(), _STOP_TIMEOUT_S)
    finally:
        if child.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)  # its Redis is tied to it
            await child.wait()


def serve(kind: type[Request], work: Callable[[Request], object]) -> None:
    """In the child. SIGTERM, which the parent's death also sends, unwinds it."""
    parent, scratch = sys.argv[1:]
    signal.signal(signal.SIGTERM, _unwind)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM))
    os.nice(_NICENESS)
    try:
        if os.getppid() == int(parent):
            reply = work(msgspec.json.decode(sys.stdin.buffer.read(), type=kind))
            sys.stdout.buffer.write(msgspec.json.encode(reply))
    except UserError as error:
        sys.stderr.write(f"\n{' '.join(str(error).split())}\n")
        sys.exit(_REFUSED)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)  # the parent may be gone


def _unwind(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one would cut the clearing up short
    sys.stderr.write("\nits process was told to stop; run it again\n")
    sys.exit(_REFUSED)
