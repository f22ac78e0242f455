"""Reads files in a process of its own, so that the caller can work on the rows meanwhile."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import groupby
from multiprocessing.connection import Connection
from threading import Thread

import msgspec

from speculapro.base.errors import Phrase
from speculapro.base.forked import Forked
from speculapro.files.reader import Accepted, Reject, Watcher

Read = Callable[[Watcher], Iterator[Accepted | Reject]]
_Told = tuple[str, tuple[object, ...]]  # a watcher's method, and its arguments

_NICENESS = 10  # it is ahead, so where cores are few it should not take one from those that are not
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Accepted]).decode


@contextmanager
def read_aside(read: Read, watcher: Watcher, ahead: int) -> Iterator[Iterator[Accepted | Reject]]:
    """What `read(watcher)` would give and tell, in order. It forks, and reads so many rows `ahead`."""
    with closing(Forked("reads the files", partial(_send_all, read, ahead))) as reader:
        yield _received(reader, watcher)


def _received(reader: Forked, watcher: Watcher) -> Iterator[Accepted | Reject]:
    while (items := reader.receive()) is not None:
        for item in items:
            if isinstance(item, bytes):
                yield from _decode(item)
            elif isinstance(item, Reject):
                yield item
            else:
                getattr(watcher, item[0])(*item[1])


class _Outbox(Watcher):
    def __init__(self) -> None:
        self.items: list[Accepted | Reject | _Told] = []

    def bytes_read(self, count: int) -> None:
        self.items.append(("bytes_read", (count,)))

    def note(self, *message: Phrase) -> None:
        self.items.append(("note", message))

    def unread_columns(self, file: str, columns: list[str]) -> None:
        self.items.append(("unread_columns", (file, columns)))

    def left_out(self, rows: int) -> None:
        self.items.append(("left_out", (rows,)))

    def send(self, pipe: Connection) -> None:
        packed: list[object] = []
        for kind, run in groupby(self.items, type):
            items = list(run)
            packed += [_encode(items)] if kind is Accepted else items
        self.items.clear()
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(4 * limit)  # a rejected row may be nested as deeply as JSON can be read
        pipe.send(packed)
        sys.setrecursionlimit(limit)


def _send_all(read: Read, ahead: int, pipe: Connection) -> None:
    Thread(target=_end_with_parent, args=[pipe], daemon=True).start()
    os.nice(_NICENESS)
    outbox = _Outbox()
    try:
        for count, row in enumerate(read(outbox), 1):
            outbox.items.append(row)
            if not count % ahead:
                outbox.send(pipe)
    finally:
        outbox.send(pipe)
    pipe.send(None)


def _end_with_parent(pipe: Connection) -> None:
    """Even while it waits for standard input. The parent sends nothing."""
    pipe.poll(None)
    os._exit(0)
