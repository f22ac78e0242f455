"""A batch's rows, in one buffer: an object for each would cost more than adding them up does."""

import cython

from speculapro.features.kernel.cells import Listed

if not cython.compiled:  # otherwise setup.py and the .pxd file supply them
    from speculapro.features.kernel.layout import (
        LENGTH_MASK,
        POSTED_IS_NEW,
        POSTED_NEXT,
        POSTED_RECORD,
        POSTED_WORDS,
        TAIL_MARKER,
        TAIL_STAMP,
        WORD_BYTES,
    )
    from speculapro.features.kernel.measures import Posting
    from speculapro.features.kernel.words import copy_words, words


@cython.final
@cython.no_gc
@cython.cclass
class Posted:
    """Each journal's rows form a chain. Word 0 is left empty, so that 0 can end one."""

    def __init__(self, width: int) -> None:
        self.width = width  # how many features there are
        self.postings: list[Posting] = []
        self.listed: list[Listed] = []
        self._cells = bytearray()
        self.end = 1
        self._buffer = bytearray(WORD_BYTES * 4 * LENGTH_MASK)
        self.word = words(self._buffer)

    @cython.cfunc
    def cells(self) -> bytearray:
        """As cells.py has them. Once every posting is there."""
        if not self._cells:
            self._cells = bytearray(WORD_BYTES * self.width * len(self.postings))
        return self._cells

    @cython.cfunc
    def next_row_at(self) -> cython.Py_ssize_t:
        """Where there is room to write one."""
        if WORD_BYTES * (self.end + POSTED_WORDS + LENGTH_MASK) > len(self._buffer):
            self._buffer = self._buffer + bytes(len(self._buffer))
            self.word = words(self._buffer)
        return self.end + POSTED_WORDS

    @cython.cfunc
    @cython.exceptval(check=False)
    def keep(self, last: cython.Py_ssize_t, is_new: cython.bint) -> cython.Py_ssize_t:
        """Chains the row just written, which is the latest posting's, to `last`. Returns its own link."""
        at: cython.Py_ssize_t = self.end
        self.word[at + POSTED_NEXT] = 0
        self.word[at + POSTED_RECORD] = len(self.postings) - 1
        self.word[at + POSTED_IS_NEW] = is_new
        if last:
            self.word[last + POSTED_NEXT] = at
        self.end += POSTED_WORDS + (self.word[at + POSTED_WORDS + TAIL_STAMP] & LENGTH_MASK)
        return at

    @cython.cfunc
    @cython.exceptval(check=False)
    def copy_new_rows(
        self, at: cython.Py_ssize_t, target: cython.p_ulonglong, to: cython.Py_ssize_t
    ) -> cython.Py_ssize_t:
        """Those of a chain. Returns where they end."""
        while at:
            if self.word[at + POSTED_IS_NEW]:
                length: cython.Py_ssize_t = self.word[at + POSTED_WORDS + TAIL_STAMP] & LENGTH_MASK
                copy_words(self.word, at + POSTED_WORDS, target, to, length)
                to += length
            at = self.word[at + POSTED_NEXT]
        return to

    @cython.cfunc
    @cython.exceptval(check=False)
    def copy_new_markers(
        self, at: cython.Py_ssize_t, target: cython.p_ulonglong, to: cython.Py_ssize_t
    ) -> cython.Py_ssize_t:
        while at:
            if self.word[at + POSTED_IS_NEW]:
                target[to] = self.word[at + POSTED_WORDS + TAIL_MARKER]
                to += 1
            at = self.word[at + POSTED_NEXT]
        return to
