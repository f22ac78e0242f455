"""Asks for a tag's journals, and reads each as it is loaded, while its bytes are still in the CPU's cache."""

from collections import OrderedDict
from typing import Any

import cython

if not cython.compiled:  # otherwise the .pxd file supplies them
    from speculapro.features.kernel.journal import Journal
    from speculapro.features.kernel.reading import read_journal
    from speculapro.features.kernel.tally import Tally
    from speculapro.features.kernel.words import words

_BASE_BYTES = cython.declare(cython.Py_ssize_t, 96 << 20)
_ENTRY_BYTES = cython.declare(cython.Py_ssize_t, 300)  # what Python spends on keeping one
_SMALLEST_BASE = cython.declare(cython.Py_ssize_t, 512)  # a smaller one is cheaper to fetch than to keep


@cython.final
@cython.no_gc
@cython.cclass
class _Cached:
    """A base, with the marker and stamp of its tail's first row.

    Only a fold changes a base, and it always cuts off that row. So a base is current while it is first.
    """

    base: bytes
    marker: cython.ulonglong
    stamp: cython.ulonglong

    def __init__(self, base: bytes, tail: bytes) -> None:
        self.base, self.marker, self.stamp = base, words(tail)[0], words(tail)[1]

    @cython.cfunc
    def is_current(self, tail: bytes) -> cython.bint:
        return len(tail) >= 16 and words(tail)[0] == self.marker and words(tail)[1] == self.stamp


@cython.cclass
class Fetcher:
    """It keeps the bases that it has fetched, so as to fetch less the next time."""

    _bases: Any  # by the key of their tail, oldest first
    _bytes: cython.Py_ssize_t
    _tally: Tally
    _tail_rows: cython.Py_ssize_t
    misplaced = cython.declare(cython.Py_ssize_t, visibility="readonly")  # rows not read as of themselves

    def __init__(self, tail_rows: int) -> None:
        """A journal with fewer `tail_rows` is not folded, so it is unloaded once it has been read."""
        self._tally = Tally()
        self._tail_rows = tail_rows
        self.misplaced = 0
        self.forget_all()

    def forget_all(self) -> None:
        self._bases, self._bytes = OrderedDict(), 0

    def forget(self, tail_key: bytes) -> None:
        cached: _Cached = self._bases.pop(tail_key, None)
        if cached is not None:
            self._bytes -= len(cached.base) + _ENTRY_BYTES

    def keys_of(self, prefix: bytes, journals: list[Journal]) -> list[bytes]:
        """Every tail, and then the bases that it lacks."""
        tail_stem, base_stem, find = prefix + b"t", prefix + b"b", self._bases.get
        tails: list[bytes] = []
        bases: list[bytes] = []
        journal: Journal
        for journal in journals:
            tails.append(tail_key := tail_stem + journal.digest)
            journal.cached = find(tail_key)
            if journal.cached is None:
                bases.append(base_stem + journal.digest)
        return tails + bases

    def load(
        self, journals: list[Journal], keys: list[bytes], values: list[bytes | None], pretend: cython.bint
    ) -> tuple[list[Journal], list[Journal]]:
        """Gives those that are not read yet: whose bases another writer has replaced, and that need pages."""
        stale, paged = [], []
        base_at: cython.Py_ssize_t = len(journals)
        at: cython.Py_ssize_t
        for at in range(len(journals)):
            journal: Journal = journals[at]
            cached: _Cached = journal.cached
            tail: bytes = values[at] or b""
            values[at] = None
            if cached is None:
                base: bytes = values[base_at] or b""
                base_at += 1
                self._keep(keys[at], base, tail)
            elif cached.is_current(tail):
                base = cached.base
            else:
                self.forget(keys[at])
                stale.append(journal)
                continue
            if journal.load(base, journal.after_appending(tail) if pretend else tail):
                paged.append(journal)
            else:
                self._read(journal)
        return stale, paged

    def read(self, journals: list[Journal]) -> None:
        """Once they have their pages."""
        for journal in journals:
            self._read(journal)

    @cython.cfunc
    def _read(self, journal: Journal) -> cython.void:
        self.misplaced += read_journal(journal, self._tally)
        if journal.tail_rows < self._tail_rows:
            journal.unload()

    @cython.cfunc
    def _keep(self, tail_key: bytes, base: bytes, tail: bytes) -> cython.void:
        if len(tail) >= 16 and len(base) >= _SMALLEST_BASE:
            self.forget(tail_key)
            self._bases[tail_key] = _Cached(base, tail)
            self._bytes += len(base) + _ENTRY_BYTES
            while self._bytes > _BASE_BYTES:
                self.forget(next(iter(self._bases)))
