"""One entity's history as fetched: a base, a tail of the newest rows, and pages if it is busy."""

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
        INDEX_CLOCK,
        INDEX_IS_OURS,
        INDEX_START,
        INDEX_WORDS,
        KIND_MASK,
        PAGE_HASH,
        PAGE_ID,
        PAGE_WORDS,
        ROW_TRAITS,
        ROW_WORDS,
        TABLE_TIME,
        TABLE_WORDS,
        TAIL_BYTES,
        TAIL_MARKER,
        TAIL_ROW,
        TAIL_WORDS,
        WORD_BYTES,
    )
    from speculapro.features.kernel.measures import JournalKind, Posting
    from speculapro.features.kernel.profile import Profile
    from speculapro.features.kernel.rows import clock_at, has_turn, length_at, time_of, unpack
    from speculapro.features.kernel.turns import sort_by_turn
    from speculapro.features.kernel.words import words

_EMPTY_BASE = bytes(WORD_BYTES * BASE_WORDS)
_LOW_32 = cython.declare(cython.ulonglong, 0xFFFFFFFF)


class Limits(msgspec.Struct, frozen=True, kw_only=True):
    """When rows move from one form to the next. No answer depends on these."""

    tail_rows: int = 32
    raw_rows: int = 512
    # A row without a snapshot holds a fold back until the tail is this long and the row this old.
    blocked_rows: int = 512
    abandoned_s: int = 60


@cython.final
@cython.no_gc
@cython.cclass
class Journal:
    def __init__(self, digest: bytes, kind: JournalKind) -> None:
        self.digest = digest
        self.pages: dict[int, bytes] | None = None
        self.lacks_a_page = False
        self.new_rows: list[bytes] = []
        self.kind = kind
        self.postings: list[Posting] = []

    @cython.cfunc
    def post(self, posting: Posting, append: cython.bint) -> cython.void:
        self.postings.append(posting)
        if append:
            self.new_rows.append(posting.row)

    def after_appending(self, tail: bytes | None) -> bytes:
        return (tail or b"") + b"".join(self.new_rows)

    def load(self, base: bytes | None, tail: bytes | None) -> bool:
        """Returns whether the journal has pages."""
        self.base = base or _EMPTY_BASE
        self.tail = tail or b""
        header: cython.p_ulonglong = words(self.base)
        self.base_rows = header[BASE_SIZE] & _LOW_32
        self.clock_s = header[BASE_SIZE] >> HALF
        self.pages_at = BASE_WORDS + ROW_WORDS * self.base_rows
        self.profile_at = self.pages_at + PAGE_WORDS * header[BASE_PAGES]
        self.index_tail(True)
        tail_end: cython.Py_ssize_t = words(self.index)[INDEX_WORDS * self.tail_rows + INDEX_START]
        if WORD_BYTES * tail_end != len(self.tail) or not 0 < self.profile_at <= len(self.base) // WORD_BYTES:
            raise ValueError("a journal in Redis is damaged; run `speculapro rebuild`")
        return self.profile_at > self.pages_at

    @cython.cfunc
    def index_tail(self, by_turn: cython.bint) -> cython.void:
        """Rows are read in the order of their turns, and folded in the order in which they were appended."""
        self.index = bytearray(WORD_BYTES * INDEX_WORDS * (len(self.tail) // TAIL_BYTES + 1))
        self.has_turns = False
        self.adjusted_s: list[int] = []  # the times of the payments that the tail adjusts
        index: cython.p_ulonglong = words(self.index)
        tail: cython.p_ulonglong = words(self.tail)
        end: cython.Py_ssize_t = len(self.tail) // WORD_BYTES
        count: cython.Py_ssize_t = 0
        at: cython.Py_ssize_t = 0
        while at + TAIL_WORDS <= end and TAIL_WORDS <= length_at(tail, at) <= end - at:
            self.has_turns = self.has_turns or has_turn(tail, at)
            if tail[at + TAIL_ROW + ROW_TRAITS] & KIND_MASK > ADJUSTS:
                self.adjusted_s.append(time_of(tail, at + TAIL_ROW))
            index[INDEX_WORDS * count + INDEX_START] = at
            at += length_at(tail, at)
            count += 1
        index[INDEX_WORDS * count + INDEX_START] = at
        self.tail_rows = count
        if by_turn and self.has_turns:
            sort_by_turn(tail, index, count)
        clock_s: cython.longlong = self.clock_s
        for at in range(0, INDEX_WORDS * count, INDEX_WORDS):
            clock_s = max(clock_s, clock_at(tail, index[at + INDEX_START]))
            index[at + INDEX_CLOCK] = clock_s

    def needed_pages(self, limits: Limits) -> dict[int, int]:
        """The content hash of each page that may be read, adjusted, or changed by a roll-up."""
        times = [posting.time_s for posting in self.postings if posting.reading is not None]
        earliest_s: cython.longlong = min(times, default=1 << 40)
        latest_s: cython.longlong = max(times, default=0) + 2 * DAY_S
        changing_from_s: cython.longlong = 1 << 40
        at: cython.Py_ssize_t
        if self.base_rows + self.tail_rows > limits.raw_rows and self.tail_rows >= limits.tail_rows:
            table = self.table()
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
    def table(self) -> bytearray:
        buffer = bytearray(WORD_BYTES * TABLE_WORDS * (self.base_rows + self.tail_rows))
        table: cython.p_ulonglong = words(buffer)
        index: cython.p_ulonglong = words(self.index)
        unpack(words(self.base), BASE_WORDS, table, 0, self.base_rows)
        tail: cython.p_ulonglong = words(self.tail)
        number: cython.Py_ssize_t
        for number in range(self.tail_rows):
            to: cython.Py_ssize_t = self.base_rows + number
            unpack(tail, index[INDEX_WORDS * number + INDEX_START] + TAIL_ROW, table, to, to + 1)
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
