"""A waiting message's place in the order, and a heap of them."""

from __future__ import annotations

import cython
from confluent_kafka import Message


@cython.final
@cython.no_gc
@cython.cclass
class Turn:
    def __init__(
        self, message: Message, partition: int, timeline: str, place_ms: int, arrived_ms: int, due_ms: int
    ) -> None:
        self.message = message
        self.partition = partition
        self.timeline = timeline
        self.place_ms = place_ms
        self.arrived_ms = arrived_ms
        self.due_ms = due_ms  # it goes once every partition is known up to this time
        self.follower: Turn | None = None  # the next on its partition and timeline
        self.is_live = False
        self.is_taken = False


@cython.final
@cython.no_gc
@cython.cclass
class _Entry:
    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self.time_ms = self.number = 0

    @cython.cfunc
    @cython.exceptval(check=False)
    def goes_before(self, other: _Entry) -> cython.bint:
        return self.time_ms < other.time_ms or (self.time_ms == other.time_ms and self.number < other.number)


@cython.final
@cython.cclass
class Heap:
    """By time, and then by when they were pushed. `heapq` would compare them as Python's tuples."""

    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        self._pushed = 0

    @cython.cfunc
    def push(self, time_ms: cython.longlong, turn: Turn) -> cython.void:
        entry: _Entry = _Entry(turn)
        entry.time_ms, entry.number = time_ms, self._pushed
        self._pushed += 1
        at: cython.Py_ssize_t = len(self._entries)
        self._entries.append(entry)
        while at and entry.goes_before(self._entries[(at - 1) >> 1]):
            self._entries[at] = self._entries[(at - 1) >> 1]
            at = (at - 1) >> 1
        self._entries[at] = entry

    @cython.cfunc
    def first(self) -> Turn | None:
        """That has not been taken."""
        while self._entries:
            entry: _Entry = self._entries[0]
            if not entry.turn.is_taken:
                return entry.turn
            self._drop_first()
        return None

    @cython.cfunc
    def _drop_first(self) -> cython.void:
        last: _Entry = self._entries.pop()
        size: cython.Py_ssize_t = len(self._entries)
        at: cython.Py_ssize_t = 0
        while 2 * at + 1 < size:
            below: cython.Py_ssize_t = 2 * at + 1
            child: _Entry = self._entries[below]
            if below + 1 < size and not child.goes_before(self._entries[below + 1]):
                below += 1
                child = self._entries[below]
            if last.goes_before(child):
                break
            self._entries[at], at = child, below
        if size:
            self._entries[at] = last
