"""One entity's history as fetched: a base, a tail of the newest rows, and pages if it is busy."""

from typing import Any

import cython
import msgspec

from speculapro.features.kernel.pages import day_page_id
from speculapro.features.windows import DAY_S, RESOLUTIONS

if not cython.compiled:  # otherwise setup.py and the .pxd file supply them
    from speculapro.features.kernel.layout import (
        ADJUSTS,
        BASE_PAGES,
        BASE_SIZE,
        BASE_WORDS,
        HALF,
        HAS_TURN,
        INDEX_CLOCK,
        INDEX_IS_OURS,
        INDEX_START,
        INDEX_WORDS,
        KIND_MASK,
        LENGTH_MASK,
        PAGE_HASH,
        PAGE_ID,
        PAGE_WORDS,
        POSTED_NEXT,
        POSTED_RECORD,
        POSTED_WORDS,
        ROW_TRAITS,
        ROW_WORDS,
        TABLE_TIME,
        TABLE_WORDS,
        TAIL_BYTES,
        TAIL_MARKER,
        TAIL_ROW,
        TAIL_STAMP,
        TAIL_WORDS,
        WORD_BYTES,
    )
    from speculapro.features.kernel.measures import JournalKind, Posting
    from speculapro.features.kernel.packing import unpack_packed
    from speculapro.features.kernel.posted import Posted
    from speculapro.features.kernel.profile import Profile
    from speculapro.features.kernel.rows import time_of, unpack, unpack_tail
    from speculapro.features.kernel.turns import sort_by_turn
    from speculapro.features.kernel.words import words

_EMPTY_BASE = bytes(WORD_BYTES * BASE_WORDS)
_NO_INDEX = bytearray(WORD_BYTES * INDEX_WORDS)
_NO_TIMES: list[int] = []
_DAMAGED = "a journal in Redis is damaged; run `speculapro rebuild`"
_LOW_32 = cython.declare(cython.ulonglong, 0xFFFFFFFF)


class Limits(msgspec.Struct, frozen=True, kw_only=True):
    """When rows move from one form to the next. No answer that is exact depends on these."""

    tail_rows: int = 12
    raw_rows: int = 512
    newest_rows: int = 384  # that a full base keeps, where it cannot be rolled up
    # A row without a snapshot holds a fold back until the tail is this long and the row this old.
    blocked_rows: int = 512
    abandoned_s: int = 60


@cython.final
@cython.no_gc
@cython.cclass
class Journal:
    def __init__(self, digest: bytes, kind: JournalKind, posted: Posted) -> None:
        self.digest = digest
        self.pages: dict[int, bytes] | None = None
        self.lacks_a_page = False
        self.cached: Any = None  # what the fetcher had of it when it asked
        self.is_ours = True  # it is in the batch's share
        self.kind = kind
        self.posted = posted
        self.first = self.last = self.posted_rows = self.new_words = 0  # of its chain there

    @cython.cfunc
    @cython.exceptval(check=False)
    def post(self, append: cython.bint) -> cython.void:
        """The row that has just been written."""
        self.last = self.posted.keep(self.last, append)
        self.first = self.first or self.last
        self.posted_rows += 1
        if append:
            self.new_words += self.posted.end - self.last - POSTED_WORDS

    @cython.ccall
    def after_appending(self, tail: bytes | None) -> bytes:
        rows = bytearray(WORD_BYTES * self.new_words)
        self.posted.copy_new_rows(self.first, words(rows), 0)
        return (tail or b"") + rows

    @cython.ccall
    def load(self, base: bytes | None, tail: bytes | None) -> cython.bint:
        """Returns whether the journal has pages."""
        self.base = base or _EMPTY_BASE
        self.tail = tail or b""
        header: cython.p_ulonglong = words(self.base)
        self.base_rows = header[BASE_SIZE] & _LOW_32
        self.clock_s = header[BASE_SIZE] >> HALF
        self.packed_words = header[BASE_PAGES] >> HALF
        self.pages_at = BASE_WORDS + (self.packed_words or ROW_WORDS * self.base_rows)
        self.profile_at = self.pages_at + PAGE_WORDS * (header[BASE_PAGES] & _LOW_32)
        self.index_tail(True)
        tail_end: cython.Py_ssize_t = words(self.index)[INDEX_WORDS * self.tail_rows + INDEX_START]
        has_room: cython.bint = BASE_WORDS + self.base_rows + (self.packed_words > 0) <= self.pages_at
        if (
            WORD_BYTES * tail_end != len(self.tail)
            or WORD_BYTES * self.profile_at > len(self.base)
            or not has_room
        ):
            raise ValueError(_DAMAGED)
        return self.profile_at > self.pages_at

    @cython.cfunc
    def unload(self) -> cython.void:
        """So that the next one can have its memory."""
        self.base, self.tail, self.index, self.pages = _EMPTY_BASE, b"", _NO_INDEX, None
        self.tail_rows = 0

    @cython.cfunc
    def index_tail(self, by_turn: cython.bint) -> cython.void:
        """Rows are read in the order of their turns, and folded in the order in which they were appended."""
        self.index = bytearray(WORD_BYTES * INDEX_WORDS * (len(self.tail) // TAIL_BYTES + 1))
        self.adjusted_s = _NO_TIMES  # the times of the payments that the tail adjusts
        index: cython.p_ulonglong = words(self.index)
        tail: cython.p_ulonglong = words(self.tail)
        end: cython.Py_ssize_t = len(self.tail) // WORD_BYTES
        count: cython.Py_ssize_t = 0
        at: cython.Py_ssize_t = 0
        stamps: cython.ulonglong = 0
        while at + TAIL_WORDS <= end:
            length: cython.Py_ssize_t = tail[at + TAIL_STAMP] & LENGTH_MASK
            if not TAIL_WORDS <= length <= end - at:
                break
            stamps |= tail[at + TAIL_STAMP]
            if tail[at + TAIL_ROW + ROW_TRAITS] & KIND_MASK > ADJUSTS:
                self.adjusted_s = self.adjusted_s or []
                self.adjusted_s.append(time_of(tail, at + TAIL_ROW))
            index[INDEX_WORDS * count + INDEX_START] = at
            at += length
            count += 1
        index[INDEX_WORDS * count + INDEX_START] = at
        self.tail_rows, self.has_turns = count, stamps & HAS_TURN != 0
        if by_turn and self.has_turns:
            sort_by_turn(tail, index, count)
        clock_s: cython.longlong = self.clock_s
        for at in range(0, INDEX_WORDS * count, INDEX_WORDS):
            clock_s = max(
                clock_s, cython.cast(cython.longlong, tail[index[at + INDEX_START] + TAIL_STAMP] >> HALF)
            )
            index[at + INDEX_CLOCK] = clock_s

    def needed_pages(self, limits: Limits) -> dict[int, int]:
        """The content hash of each page that may be read, adjusted, or changed by a roll-up."""
        earliest_s: cython.longlong = 1 << 40
        latest_s: cython.longlong = 0
        at: cython.Py_ssize_t = self.first
        while at:
            posting: Posting = self.posted.postings[self.posted.word[at + POSTED_RECORD]]
            if posting.reading is not None:
                earliest_s = min(earliest_s, posting.time_s)
                latest_s = max(latest_s, posting.time_s + 2 * DAY_S)
            at = self.posted.word[at + POSTED_NEXT]
        changing_from_s: cython.longlong = 1 << 40
        if self.base_rows + self.tail_rows > limits.raw_rows and self.tail_rows >= limits.tail_rows:
            table = self.table(0)
            for at in range(TABLE_TIME, len(table) // WORD_BYTES, TABLE_WORDS):
                changing_from_s = min(changing_from_s, cython.cast(cython.longlong, words(table)[at]))
        needed, adjusted = {}, set(map(day_page_id, self.adjusted_s))
        word: cython.p_ulonglong = words(self.base)
        for at in range(self.pages_at, self.profile_at, PAGE_WORDS):
            slot: cython.Py_ssize_t = word[at + PAGE_ID] >> HALF
            start_s: cython.longlong = word[at + PAGE_ID] & _LOW_32
            end_s: cython.longlong = start_s + cython.cast(cython.longlong, RESOLUTIONS[slot >> 1].page_s)
            reach_s: cython.longlong = self.kind.reach_s[slot]
            is_read: cython.bint = reach_s and end_s > earliest_s - reach_s and start_s < latest_s
            if is_read or end_s > changing_from_s or (adjusted and word[at + PAGE_ID] in adjusted):
                needed[word[at + PAGE_ID]] = word[at + PAGE_HASH]
        return needed

    @cython.cfunc
    def table(self, from_s: cython.longlong) -> bytearray:
        """The rows ahead of the first that is not before `from_s` may be left blank."""
        buffer = bytearray(WORD_BYTES * TABLE_WORDS * (self.base_rows + self.tail_rows))
        table: cython.p_ulonglong = words(buffer)
        if not self.packed_words:
            unpack(words(self.base), BASE_WORDS, table, 0, self.base_rows)
        elif not unpack_packed(words(self.base), BASE_WORDS, self.pages_at, self.base_rows, table, from_s):
            raise ValueError(_DAMAGED)
        unpack_tail(words(self.tail), words(self.index), self.tail_rows, table, self.base_rows)
        return buffer

    @cython.cfunc
    def stored_profile(self) -> Profile:
        return Profile(self.base[WORD_BYTES * self.profile_at :])

    @cython.cfunc
    def add_to_profile(
        self, profile: Profile, first: cython.Py_ssize_t, stop: cython.Py_ssize_t
    ) -> cython.void:
        """Those of the tail's rows."""
        index: cython.p_ulonglong = words(self.index)
        at: cython.Py_ssize_t
        for at in range(INDEX_WORDS * first, INDEX_WORDS * stop, INDEX_WORDS):
            profile.enter(index[at + INDEX_CLOCK])
            profile.note(self.tail, index[at + INDEX_START])

    @cython.cfunc
    def marker_at(self, at: cython.Py_ssize_t) -> bytes:
        return self.tail[WORD_BYTES * (at + TAIL_MARKER) : WORD_BYTES * (at + TAIL_MARKER + 1)]

    def foreign_markers(self) -> list[bytes]:
        """Of the tail rows that other batches wrote."""
        index: cython.p_ulonglong = words(self.index)
        markers = []
        at: cython.Py_ssize_t
        for at in range(0, INDEX_WORDS * self.tail_rows, INDEX_WORDS):
            if not index[at + INDEX_IS_OURS]:
                markers.append(self.marker_at(index[at + INDEX_START]))
        return markers
