"""Journals that one writer keeps in its own memory."""

from typing import Any

import cython

from speculapro.features.kernel.cells import Listed
from speculapro.features.kernel.folding import Unread, fold_of
from speculapro.features.kernel.journal import Limits

if not cython.compiled:  # otherwise the .pxd file supplies them
    from speculapro.features.kernel.journal import Journal
    from speculapro.features.kernel.posted import Posted
    from speculapro.features.kernel.reading import read_journal
    from speculapro.features.kernel.tally import Tally

NO_LEASE = 0


@cython.final
@cython.no_gc
@cython.cclass
class _Kept:
    base: bytes
    tail: bytes
    pages: dict[int, bytes] | None

    def __init__(self) -> None:
        self.base = self.tail = b""
        self.pages = None


@cython.cclass
class KeptJournals:
    _kept: dict[bytes, _Kept]  # by digest
    _limits: Limits
    _timezone: str

    def __init__(self, limits: Limits, timezone: str) -> None:
        self._kept = {}
        self._limits = limits
        self._timezone = timezone

    def update(self, batch: Any) -> tuple[bytes, list[Listed]]:
        """Appends, reads and folds each of a `JournalBatch`'s journals in turn. Gives its values."""
        posted: Posted = batch.posted
        tally: Tally = Tally()
        enough: cython.Py_ssize_t = self._limits.tail_rows
        journal: Journal
        for journals in batch.journals:
            for journal in journals:
                kept = self._kept.get(journal.digest)
                if kept is None:
                    kept = self._kept[journal.digest] = _Kept()
                self._read(journal, kept, tally)
                if journal.tail_rows >= enough:
                    self._fold(journal, kept)
                journal.unload()
        return bytes(posted.cells()), posted.listed

    @cython.cfunc
    def _read(self, journal: Journal, kept: _Kept, tally: Tally) -> cython.void:
        kept.tail = journal.after_appending(kept.tail)
        if journal.load(kept.base, kept.tail) and kept.pages:
            journal.pages = {}
            for page_id in journal.needed_pages(self._limits):
                journal.pages[page_id] = kept.pages[page_id]
        read_journal(journal, tally)

    @cython.cfunc
    def _fold(self, journal: Journal, kept: _Kept) -> cython.void:
        if fold := fold_of(journal, Unread(), NO_LEASE, self._limits, self._timezone):
            kept.base, kept.tail = fold.base, kept.tail[fold.tail_bytes :]
            if fold.pages:
                kept.pages = {at: page for at, page in ((kept.pages or {}) | fold.pages).items() if page}
