"""The feature store's work in a second process, so that reading and evaluating go on meanwhile."""

import gc
import multiprocessing
import signal
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import NamedTuple

import msgspec
import uvloop

from speculapro.backtest.private_store import private_redis
from speculapro.base.errors import Unavailable, UserError
from speculapro.features.plan import Plan
from speculapro.features.readings import Reading
from speculapro.features.sole_writer import SoleWriter
from speculapro.records.model import Record


class Unmatched(NamedTuple):
    """Records so far that did not fit the payment that they name."""

    conflicts: int = 0
    reversals: int = 0


_Reply = tuple[list[Reading | None], Unmatched] | str  # text says why it failed
_encode_records = msgspec.json.Encoder().encode
_decode_records = msgspec.json.Decoder(list[Record]).decode
_encode_reply = msgspec.msgpack.Encoder().encode
_decode_reply = msgspec.msgpack.Decoder(_Reply).decode
_HUNG_UP = (EOFError, OSError)


class Tallier:
    """Forks, so make it while no other thread is running. The child ends when the parent does."""

    def __init__(self, plan: Plan) -> None:
        context = multiprocessing.get_context("fork")
        self._pipe, theirs = context.Pipe()
        self._child = context.Process(target=_in_child, args=(plan, theirs, self._pipe))
        self._child.start()
        self.unmatched = Unmatched()
        self._is_busy = False
        self._replies: deque[bytes] = deque()
        theirs.close()

    def send(self, records: Sequence[Record]) -> None:
        message = _encode_records(records)
        self._collect()  # first, or both ends could be waiting to write
        with suppress(*_HUNG_UP):  # the next receive says why
            self._pipe.send_bytes(message)
        self._is_busy = True

    def readings(self) -> list[Reading | None]:
        """Of the oldest batch that has been sent and not read."""
        if not self._replies:
            self._collect()
        reply: _Reply = _decode_reply(self._replies.popleft())
        if isinstance(reply, str):
            raise Unavailable(reply)
        readings, self.unmatched = reply
        return readings

    def close(self) -> None:
        self._pipe.close()
        self._child.join()

    def _collect(self) -> None:
        try:
            if self._is_busy:
                self._replies.append(self._pipe.recv_bytes())
                self._is_busy = False
        except _HUNG_UP:
            raise Unavailable(
                "the process that keeps the tallies ended early; check that there is memory free"
            ) from None


def _in_child(plan: Plan, pipe: Connection, parents_end: Connection) -> None:
    gc.freeze()  # the parent's garbage may be a client whose threads were not forked, and crash when freed
    parents_end.close()
    # These reach the whole process group. The parent's end closing is the sign to clear up.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    try:
        uvloop.run(_serve(plan, pipe))
    except UserError as error:
        with suppress(*_HUNG_UP):
            pipe.send_bytes(_encode_reply(str(error)))


async def _serve(plan: Plan, pipe: Connection) -> None:
    async with private_redis() as redis:
        writer = SoleWriter(redis, plan)
        while message := _next_message(pipe):
            readings = await writer.apply(_decode_records(message))
            reply = _encode_reply((readings, Unmatched(writer.conflicts, writer.unknown_reversals)))
            with suppress(*_HUNG_UP):
                pipe.send_bytes(reply)


def _next_message(pipe: Connection) -> bytes:
    try:
        return pipe.recv_bytes()
    except _HUNG_UP:
        return b""
