"""One entity's history as fetched: a base, a tail of the newest rows, and pages if it is busy.

A base is three words, then its rows, then a page ID and content hash for each page, then the profile:
    0 how often it was written   1 rows (32 bits), the entity's clock (32)   2 pages
"""

import struct

import cython
import msgspec
from xxhash import xxh3_64_intdigest

from speculapro.features.kernel.pages import has_expired, roll_up
from speculapro.features.windows import DAY_S, DAYS, RESOLUTIONS

if not cython.compiled:  # otherwise the .pxd file imports them
    from speculapro.features.kernel.measures import Lens, Measure, Visit
    from speculapro.features.kernel.profile import Profile
    from speculapro.features.kernel.rows import (
        age_s_at,
        clock_at,
        has_turn,
        length_at,
        time_of,
        unpack,
    )
    from speculapro.features.kernel.tally import Tally
    from speculapro.features.kernel.turns import sort_by_turn
    from speculapro.features.kernel.words import prefix_of, words

_HEADER = struct.Struct("<QIIQ")
_LISTING = struct.Struct("<QQ")
_EMPTY_BASE = _HEADER.pack(0, 0, 0, 0)
_NO_PAGES: list[bytes] = []
_LOW_32 = cython.declare(cython.ulonglong, 0xFFFFFFFF)


class Limits(msgspec.Struct, frozen=True, kw_only=True):
    """When rows move from one form to the next. No answer depends on these."""

    tail_rows: int = 32
    raw_rows: int = 512
    # A row without a snapshot holds a fold back until the tail is this long and the row this old.
    blocked_rows: int = 512
    abandoned_s: int = 60


class Fold(msgspec.Struct, gc=False):
    """Replaces a base and the front of its tail, unless another writer did so first."""

    digest: bytes
    old_version: bytes
    last_marker: bytes
    last_offset: int
    tail_bytes: int
    base: bytes
    pages: dict[int, bytes]  # an empty page is deleted


@cython.final
@cython.cclass
class Journal:
    def __init__(self, digest: bytes, lens: Lens) -> None:
        self.digest = digest
        self.pages: dict[int, bytes] | None = None
        self.lacks_a_page = False
        self.new_rows: list[bytes] = []
        self._lens = lens
        self._visits: list[Visit] = []

    @cython.cfunc
    def visit(self, visit: Visit, append: cython.bint) -> cython.void:
        self._visits.append(visit)
        if append:
            self.new_rows.append(visit.row)

    def after_appending(self, tail: bytes | None) -> bytes:
        return (tail or b"") + b"".join(self.new_rows)

    def load(self, base: bytes | None, tail: bytes | None) -> bool:
        """Returns whether the journal has pages."""
        self._base = base or _EMPTY_BASE
        self._tail = tail or b""
        header: cython.p_ulonglong = words(self._base)
        self._base_rows = header[1] & _LOW_32
        self._clock_s = header[1] >> 32
        self._listed_pages = header[2]
        self._index_tail(True)
        if (
            8 * cython.cast(cython.Py_ssize_t, words(self._index)[3 * self.tail_rows]) != len(self._tail)
            or len(self._base) < 24 * (1 + self._base_rows) + 16 * self._listed_pages
        ):
            raise ValueError("a journal in Redis is damaged; run `speculapro rebuild`")
        return self._listed_pages > 0

    @cython.cfunc
    def _index_tail(self, by_turn: cython.bint) -> cython.void:
        """Three words for each tail row: where it starts, the clock there, and whether it is our own.

        Rows are read in the order of their turns, and folded in the order in which they were appended.
        """
        self._index = bytearray(24 * (len(self._tail) // 40 + 1))
        self.has_turns = False
        index: cython.p_ulonglong = words(self._index)
        row: cython.p_ulonglong = words(self._tail)
        count: cython.Py_ssize_t = 0
        at: cython.Py_ssize_t = 0
        place: cython.Py_ssize_t
        while at + 5 <= len(self._tail) >> 3 and 5 <= length_at(row, at) <= (len(self._tail) >> 3) - at:
            self.has_turns = self.has_turns or has_turn(row, at)
            index[3 * count] = at
            at += length_at(row, at)
            count += 1
        index[3 * count] = at
        self.tail_rows = count
        if by_turn and self.has_turns:
            sort_by_turn(row, index, count)
        clock_s: cython.longlong = self._clock_s
        for place in range(count):
            clock_s = max(clock_s, clock_at(row, index[3 * place]))
            index[3 * place + 1] = clock_s

    def needed_pages(self, limits: Limits) -> dict[int, int]:
        """The content hash of each page that a visit may read or a roll-up may change."""
        times = [visit.time_s for visit in self._visits if visit.reading is not None]
        earliest_s: cython.longlong = min(times, default=1 << 40)
        latest_s: cython.longlong = max(times, default=0) + 2 * DAY_S
        changing_from_s: cython.longlong = 1 << 40
        at: cython.Py_ssize_t
        if self._base_rows + self.tail_rows > limits.raw_rows and self.tail_rows >= limits.tail_rows:
            table = self._table()
            for at in range(self._base_rows + self.tail_rows):
                changing_from_s = min(changing_from_s, cython.cast(cython.longlong, words(table)[5 * at]))
        needed = {}
        word: cython.p_ulonglong = words(self._base)
        first: cython.Py_ssize_t = 3 + 3 * self._base_rows
        for at in range(first, first + 2 * self._listed_pages, 2):
            slot: cython.Py_ssize_t = word[at] >> 32
            start_s: cython.longlong = word[at] & _LOW_32
            end_s: cython.longlong = start_s + cython.cast(cython.longlong, RESOLUTIONS[slot >> 1].page_s)
            reach_s: cython.longlong = self._lens.reach_s[slot]
            if end_s > changing_from_s or (reach_s and end_s > earliest_s - reach_s and start_s < latest_s):
                needed[word[at]] = word[at + 1]
        return needed

    @cython.cfunc
    def read(self, tally: Tally) -> cython.Py_ssize_t:
        """Fill in the visits' readings. Returns how many could not be read as of their own row."""
        readers = []
        misplaced: cython.Py_ssize_t = 0
        guess: cython.Py_ssize_t = max(0, self.tail_rows - len(self._visits))
        previous: cython.Py_ssize_t = 0
        in_order: cython.bint = True
        visit: Visit
        for visit in self._visits:
            if self._place(visit, guess):
                guess = visit.through - self._base_rows
            elif visit.reading is not None:
                self._place_folded(visit)
                visit.is_doubtful = True
                misplaced += 1
            if visit.reading is not None:
                readers.append(visit)
                visit.is_doubtful = visit.is_doubtful or self.lacks_a_page
                in_order = in_order and visit.before >= previous
                previous = visit.before
        if not in_order:
            readers.sort(key=_position)
        if readers and self._lens.measures:
            table = self._table()
            by_slot: dict[int, list[bytes]] = {}
            if self.pages:
                for page_id, page in self.pages.items():
                    by_slot.setdefault(page_id >> 32, []).append(page)
            measure: Measure
            for measure in self._lens.measures:
                tally.read(
                    measure,
                    readers,
                    table,
                    by_slot.get(measure.page_slot, _NO_PAGES) if by_slot else _NO_PAGES,
                )
        if readers and self._lens.keeps_profile:
            self._read_signals(readers)
        return misplaced

    @cython.cfunc
    def _place(self, visit: Visit, guess: cython.Py_ssize_t) -> cython.bint:
        marker: cython.ulonglong = words(visit.row)[0]
        index: cython.p_ulonglong = words(self._index)
        row: cython.p_ulonglong = words(self._tail)
        step: cython.Py_ssize_t
        for step in range(self.tail_rows):
            number: cython.Py_ssize_t = (guess + step) % self.tail_rows
            if row[index[3 * number]] == marker:
                visit.before = self._base_rows + number
                visit.through = visit.before + 1
                visit.clock_s = index[3 * number + 1]
                index[3 * number + 2] = 1
                return True
        return False

    @cython.cfunc
    def _place_folded(self, visit: Visit) -> cython.void:
        """The best place for a row that has left the tail: its twin in the base, else the base's start."""
        found: cython.Py_ssize_t = self._base.rfind(visit.row[16:40], 24, 24 + 24 * self._base_rows)
        visit.before = max(0, found // 24 - 1)
        visit.through = visit.before + (found > 0)
        visit.clock_s = self._clock_s

    @cython.cfunc
    def _table(self) -> bytearray:
        buffer = bytearray(40 * (self._base_rows + self.tail_rows))
        table: cython.p_ulonglong = words(buffer)
        index: cython.p_ulonglong = words(self._index)
        unpack(words(self._base), 3, table, 0, self._base_rows)
        tail: cython.p_ulonglong = words(self._tail)
        number: cython.Py_ssize_t
        for number in range(self.tail_rows):
            unpack(tail, index[3 * number] + 2, table, self._base_rows + number, self._base_rows + number + 1)
        return buffer

    @cython.cfunc
    def _stored_profile(self) -> Profile:
        return Profile(self._base[24 * (1 + self._base_rows) + 16 * self._listed_pages :])

    @cython.cfunc
    def _read_signals(self, visits: list[Visit]) -> cython.void:
        profile: Profile = self._stored_profile()
        index: cython.p_ulonglong = words(self._index)
        noted: cython.Py_ssize_t = 0
        visit: Visit
        for visit in visits:
            while self._base_rows + noted < visit.before:
                profile.enter(index[3 * noted + 1])
                profile.note(self._tail, index[3 * noted])
                noted += 1
            profile.enter(visit.clock_s)
            visit.reading.signals = profile.signals(visit.row, visit.through <= self._base_rows)

    def foreign_markers(self) -> list[bytes]:
        """Of the tail rows that other batches wrote."""
        index: cython.p_ulonglong = words(self._index)
        markers = []
        at: cython.Py_ssize_t
        for at in range(0, 3 * self.tail_rows, 3):
            if not index[at + 2]:
                markers.append(self._tail[8 * index[at] : 8 * index[at] + 8])
        return markers

    def fold(self, unread: set[bytes], lease: int, limits: Limits, timezone: str) -> Fold | None:
        """Move the tail into the base, up to the first row whose marker is in `unread`."""
        count: cython.Py_ssize_t = self._foldable_rows(unread, lease, limits)
        if count < limits.tail_rows:
            return None
        index: cython.p_ulonglong = words(self._index)
        last: cython.Py_ssize_t = 8 * index[3 * count - 3]
        clock_s: cython.longlong = index[3 * count - 2]
        rows = self._rows_after_fold(count, clock_s)
        start: cython.Py_ssize_t = 24 * (1 + self._base_rows)
        listing = self._base[start : start + 16 * self._listed_pages]
        changed: dict[int, bytes] = {}
        if len(rows) > 24 * limits.raw_rows:
            changed = roll_up(rows, self.pages or {}, clock_s, timezone)
            rows, listing = b"", _relist(listing, changed, clock_s)
        header = _HEADER.pack(words(self._base)[0] + 1, len(rows) // 24, clock_s, len(listing) // 16)
        base = b"".join((header, rows, listing, self._profile_after_fold(count)))
        marker = self._tail[last : last + 8]
        return Fold(self.digest, self._base[:8], marker, last, 8 * index[3 * count], base, changed)

    @cython.cfunc
    def _foldable_rows(
        self, unread: set[bytes], lease: cython.ulonglong, limits: Limits
    ) -> cython.Py_ssize_t:
        """Leaves the index in the order of appending."""
        index: cython.p_ulonglong = words(self._index)
        stop: cython.Py_ssize_t = self.tail_rows
        # Past our own last row, our copy may lack a row whose turn is earlier.
        while self.has_turns and stop and not index[3 * stop - 1]:
            stop -= 1
        count: cython.Py_ssize_t = 0 if unread else stop
        while count < stop:
            at: cython.Py_ssize_t = index[3 * count]
            if self._tail[8 * at : 8 * at + 8] in unread and (
                self.tail_rows < limits.blocked_rows
                or age_s_at(words(self._tail), at, lease) < limits.abandoned_s
            ):
                break
            count += 1
        if not self.has_turns:
            return count
        first_kept: cython.ulonglong = index[3 * self.tail_rows]
        place: cython.Py_ssize_t
        for place in range(count, self.tail_rows):
            at = index[3 * place]
            # A live row amid a long backlog must not keep a busy entity's tail growing until the end.
            may_go: cython.bint = self.tail_rows >= limits.blocked_rows and not has_turn(
                words(self._tail), at
            )
            if not may_go or self._tail[8 * at : 8 * at + 8] in unread:
                first_kept = min(first_kept, index[3 * place])
        self._index_tail(False)
        index = words(self._index)
        count = 0
        while index[3 * count] < first_kept:
            count += 1
        return count

    @cython.cfunc
    def _rows_after_fold(self, folded: cython.Py_ssize_t, clock_s: cython.longlong) -> bytes:
        first_kept_s: cython.longlong = DAYS.first_kept_s(clock_s)
        buffer = bytearray(24 * (self._base_rows + folded))
        kept: cython.p_ulonglong = words(buffer)
        index: cython.p_ulonglong = words(self._index)
        rows: cython.p_ulonglong = words(self._base)
        size: cython.Py_ssize_t = 0
        number: cython.Py_ssize_t
        for number in range(self._base_rows + folded):
            at: cython.Py_ssize_t = 3 + 3 * number
            if number >= self._base_rows:
                rows = words(self._tail)
                at = index[3 * (number - self._base_rows)] + 2
            if time_of(rows, at) >= first_kept_s and rows[at] & 12 != 12:
                kept[size], kept[size + 1], kept[size + 2] = rows[at], rows[at + 1], rows[at + 2]
                size += 3
        return prefix_of(buffer, 8 * size)

    @cython.cfunc
    def _profile_after_fold(self, folded: cython.Py_ssize_t) -> bytes:
        if not self._lens.keeps_profile:
            return b""
        profile: Profile = self._stored_profile()
        index: cython.p_ulonglong = words(self._index)
        number: cython.Py_ssize_t
        for number in range(folded):
            profile.enter(index[3 * number + 1])
            profile.note(self._tail, index[3 * number])
        return profile.dump()


def _position(visit: Visit) -> tuple[int, int]:
    return visit.before, visit.through


def _relist(listing: bytes, changed: dict[int, bytes], clock_s: int) -> bytes:
    """The list of pages after a roll-up. Adds the expired ones to `changed`, empty."""
    hashes = dict(_LISTING.iter_unpack(listing))
    hashes.update({page_id: xxh3_64_intdigest(page) for page_id, page in changed.items()})
    changed.update({page_id: b"" for page_id in hashes if has_expired(page_id, clock_s)})
    return b"".join([_LISTING.pack(*entry) for entry in hashes.items() if changed.get(entry[0]) != b""])
