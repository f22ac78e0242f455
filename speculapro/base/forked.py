"""A copy of this process that does part of its work, with a pipe to it."""

import gc
import os
import signal
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from speculapro.base.errors import Unavailable, UserError

_HUNG_UP = (EOFError, ConnectionError)
_our_ends: set[Connection] = set()  # a child that kept one open would keep another from seeing us go


class Forked:
    """Make it while no other thread is running. A `UserError` in the child is raised by `receive`."""

    def __init__(self, job: str, work: Callable[[Connection], None]) -> None:
        """`job` is what the child does, for a message."""
        self._job = job
        self._pipe, theirs = Pipe()
        _our_ends.add(self._pipe)
        if not (pid := os.fork()):
            _in_child(work, theirs)
        self._pid = pid
        theirs.close()

    def send(self, message: bytes) -> None:
        with suppress(*_HUNG_UP):  # the next receive says why
            self._pipe.send_bytes(message)

    def receive(self) -> Any:
        try:
            reply = self._pipe.recv()
        except (EOFError, OSError):
            raise Unavailable(
                f"the process that {self._job} ended early; check that there is memory free"
            ) from None
        if isinstance(reply, UserError):
            raise reply
        return reply

    def close(self) -> None:
        _our_ends.discard(self._pipe)
        self._pipe.close()
        with suppress(ProcessLookupError, ChildProcessError):  # where SIGCHLD is ignored, it is reaped for us
            os.kill(self._pid, signal.SIGKILL)  # it has no file with a name to clear up
            os.waitpid(self._pid, 0)


def _in_child(work: Callable[[Connection], None], pipe: Connection) -> NoReturn:
    try:
        gc.freeze()  # the parent's garbage may be a client whose threads were not forked, and crash if freed
        for end in _our_ends:
            end.close()
        # These reach the whole process group, and the parent answers for it.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        with suppress(*_HUNG_UP):
            try:
                work(pipe)
            except UserError as error:
                pipe.send(error)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)
