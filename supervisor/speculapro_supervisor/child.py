"""The worker's side of the fork."""

import asyncio
import ctypes
import faulthandler
import gc
import os
import signal
import sys
import traceback
from collections.abc import Awaitable, Callable
from functools import partial
from typing import BinaryIO, NoReturn

import msgspec
import uvloop
from setproctitle import setproctitle

from speculapro.base.errors import UserError
from speculapro.base.settings import Settings
from speculapro.base.telemetry import log
from speculapro.base.telemetry.worker import Report, Worker

Role = Callable[[Settings, Worker], Awaitable[None]]

LENGTH_BYTES = 4  # in front of each report
DUMP_STACK = signal.SIGUSR1
_PR_SET_PDEATHSIG = 1


def become_worker(
    role: str, run: Role, settings: Settings, index: int, restarts: int, pipe: int, parent: int
) -> NoReturn:
    """Never returns into the supervisor's stack. Signals are blocked on entry."""
    code = 1
    try:
        _leave_supervisor(parent)
        setproctitle(f"speculapro-{role}: worker {index}")
        log.configure(settings.log_format, worker=index)
        gc.set_threshold(50_000, 20, 100)  # a batch allocates many objects and hardly any cycles
        worker = Worker(index, partial(_send, os.fdopen(pipe, "wb")), restarts)
        code = _work(run, settings, worker)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


def _leave_supervisor(parent: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
    if os.getppid() != parent:
        os._exit(1)
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # A terminal sends these to the whole group; it is for the supervisor to act on them.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    faulthandler.enable()
    faulthandler.register(DUMP_STACK)


def _work(run: Role, settings: Settings, worker: Worker) -> int:
    async def serve() -> None:
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, worker.stopping.set)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        await run(settings, worker)

    try:
        uvloop.run(serve())
    except UserError as error:
        worker.fail(str(error), error.exit_code)
        return error.exit_code
    except Exception as error:
        log.error("worker crashed", err=error, traceback=traceback.format_exc(limit=-12))
        worker.fail(log.describe(error), 1)
        return 1
    worker.report()
    return 0


def _send(pipe: BinaryIO, report: Report) -> None:
    payload = msgspec.msgpack.encode(report)
    try:
        pipe.write(len(payload).to_bytes(LENGTH_BYTES) + payload)
        pipe.flush()
    except BrokenPipeError:
        os._exit(1)  # the supervisor is gone
