"""Moves the front of a journal's tail into its base, and a base that is full into pages."""

import struct

import cython
import msgspec
from xxhash import xxh3_64_intdigest

from speculapro.features.kernel.journal import Limits
from speculapro.features.kernel.pages import has_expired, roll_up
from speculapro.features.windows import DAYS

if not cython.compiled:  # otherwise setup.py and the .pxd file supply them
    from speculapro.features.kernel.adjustments import match_adjustments
    from speculapro.features.kernel.journal import Journal
    from speculapro.features.kernel.layout import (
        BASE_VERSION,
        INDEX_CLOCK,
        INDEX_IS_OURS,
        INDEX_START,
        INDEX_WORDS,
        KIND_MASK,
        PLACEHOLDER,
        ROW_BYTES,
        ROW_WORDS,
        TABLE_AMOUNT,
        TABLE_PARTY,
        TABLE_TIME,
        TABLE_TRAITS,
        TABLE_WORDS,
        WORD_BYTES,
    )
    from speculapro.features.kernel.packing import packed
    from speculapro.features.kernel.profile import Profile
    from speculapro.features.kernel.recent import newest_rows
    from speculapro.features.kernel.rows import age_s_at, has_turn, lease_at, write_row
    from speculapro.features.kernel.words import bytes_of, words

_HEADER = struct.Struct("<QIIII")
_PAGE_ENTRY = struct.Struct("<QQ")


class Fold(msgspec.Struct, gc=False):
    """Replaces a base and the front of its tail, unless another writer did so first."""

    digest: bytes
    old_version: bytes
    last_marker: bytes
    last_offset: int
    tail_bytes: int
    base: bytes
    pages: dict[int, bytes]  # an empty page is deleted


class Unread(msgspec.Struct, gc=False):
    """The rows that may still wait for a snapshot."""

    markers: set[bytes] = set()
    leases: set[int] = set()  # of batches that are marked as a whole, and that are not ours


def fold_of(journal: Journal, unread: Unread, lease: int, limits: Limits, timezone: str) -> Fold | None:
    """Takes the tail up to the first row that is unread."""
    count: cython.Py_ssize_t = _foldable_rows(journal, unread, lease, limits)
    if count < limits.tail_rows:
        return None
    index: cython.p_ulonglong = words(journal.index)
    last: cython.Py_ssize_t = index[INDEX_WORDS * (count - 1) + INDEX_START]
    clock_s: cython.longlong = index[INDEX_WORDS * (count - 1) + INDEX_CLOCK]
    rows = _rows_after(journal, count, clock_s)
    entries = journal.base[WORD_BYTES * journal.pages_at : WORD_BYTES * journal.profile_at]
    changed: dict[int, bytes] = {}
    if journal.kind.keeps_newest:
        rows = newest_rows(rows, limits.newest_rows) if len(rows) > ROW_BYTES * limits.raw_rows else rows
    elif len(rows) > ROW_BYTES * limits.raw_rows:
        changed = roll_up(rows, journal.pages or {}, clock_s, timezone)
        rows, entries = b"", _entries_after(entries, changed, clock_s)
    version = words(journal.base)[BASE_VERSION] + 1
    smaller, pages = packed(rows), len(entries) // _PAGE_ENTRY.size
    header = _HEADER.pack(version, len(rows) // ROW_BYTES, clock_s, pages, len(smaller) // WORD_BYTES)
    return Fold(
        journal.digest,
        bytes_of(words(journal.base), BASE_VERSION, BASE_VERSION + 1),
        journal.marker_at(last),
        WORD_BYTES * last,
        WORD_BYTES * index[INDEX_WORDS * count + INDEX_START],
        b"".join((header, smaller or rows, entries, _profile_after(journal, count))),
        changed,
    )


@cython.cfunc
def _is_unread(journal: Journal, place: cython.Py_ssize_t, unread: Unread) -> cython.bint:
    entry: cython.Py_ssize_t = INDEX_WORDS * place
    if words(journal.index)[entry + INDEX_IS_OURS]:
        return False
    at: cython.Py_ssize_t = words(journal.index)[entry + INDEX_START]
    markers: set[bytes] = unread.markers
    return lease_at(words(journal.tail), at) in unread.leases or (
        len(markers) > 0 and journal.marker_at(at) in markers
    )


@cython.cfunc
def _foldable_rows(
    journal: Journal, unread: Unread, lease: cython.ulonglong, limits: Limits
) -> cython.Py_ssize_t:
    """Leaves the index in the order of appending."""
    index: cython.p_ulonglong = words(journal.index)
    tail: cython.p_ulonglong = words(journal.tail)
    is_long: cython.bint = journal.tail_rows >= limits.blocked_rows
    stop: cython.Py_ssize_t = journal.tail_rows
    # Past our own last row, our copy may lack a row whose turn is earlier.
    while journal.has_turns and stop and not index[INDEX_WORDS * (stop - 1) + INDEX_IS_OURS]:
        stop -= 1
    count: cython.Py_ssize_t = 0 if unread.markers or unread.leases else stop
    while count < stop:
        at: cython.Py_ssize_t = index[INDEX_WORDS * count + INDEX_START]
        if _is_unread(journal, count, unread) and (
            not is_long or age_s_at(tail, at, lease) < limits.abandoned_s
        ):
            break
        count += 1
    if not journal.has_turns:
        return count
    first_kept: cython.ulonglong = index[INDEX_WORDS * journal.tail_rows + INDEX_START]
    place: cython.Py_ssize_t
    for place in range(count, journal.tail_rows):
        at = index[INDEX_WORDS * place + INDEX_START]
        # A live row amid a long backlog must not keep a busy entity's tail growing until the end.
        if not is_long or has_turn(tail, at) or _is_unread(journal, place, unread):
            first_kept = min(first_kept, index[INDEX_WORDS * place + INDEX_START])
    journal.index_tail(False)
    index = words(journal.index)
    count = 0
    while index[INDEX_WORDS * count + INDEX_START] < first_kept:
        count += 1
    return count


@cython.cfunc
def _rows_after(journal: Journal, folded: cython.Py_ssize_t, clock_s: cython.longlong) -> bytes:
    first_kept_s: cython.longlong = DAYS.first_kept_s(clock_s)
    buffer = bytearray(ROW_BYTES * (journal.base_rows + folded))
    kept: cython.p_ulonglong = words(buffer)
    table = journal.table(0)
    rows: cython.p_ulonglong = words(table)
    size: cython.Py_ssize_t = 0
    number: cython.Py_ssize_t
    void = _void_rows(journal, journal.base_rows + folded) if journal.adjusted_s else None
    for number in range(journal.base_rows + folded):
        at: cython.Py_ssize_t = TABLE_WORDS * number
        traits: cython.ulonglong = rows[at + TABLE_TRAITS]
        time_s: cython.longlong = rows[at + TABLE_TIME]
        if time_s >= first_kept_s and traits & KIND_MASK != PLACEHOLDER and not (void and number in void):
            write_row(kept, size, traits, time_s, rows[at + TABLE_PARTY], rows[at + TABLE_AMOUNT])
            size += ROW_WORDS
    return bytes_of(kept, 0, size)


@cython.cfunc
def _void_rows(journal: Journal, stop: cython.Py_ssize_t) -> set[int]:
    """Withdrawals with their rows, and adjustments that have nothing to adjust."""
    table = journal.table(0)
    void = {number for pair in match_adjustments(journal, table) if pair[0] < stop for number in pair}
    number: cython.Py_ssize_t
    for number in range(stop):
        if words(table)[TABLE_WORDS * number + TABLE_TRAITS] == PLACEHOLDER:
            void.add(number)
    return void


@cython.cfunc
def _profile_after(journal: Journal, folded: cython.Py_ssize_t) -> bytes:
    if not journal.kind.keeps_profile:
        return b""
    profile: Profile = journal.stored_profile()
    journal.add_to_profile(profile, 0, folded)
    return profile.dump()


def _entries_after(entries: bytes, changed: dict[int, bytes], clock_s: int) -> bytes:
    """The base's list of pages after a roll-up. Adds the expired ones to `changed`, empty."""
    hashes = dict(_PAGE_ENTRY.iter_unpack(entries))
    hashes.update({page_id: xxh3_64_intdigest(page) for page_id, page in changed.items()})
    changed.update({page_id: b"" for page_id in hashes if has_expired(page_id, clock_s)})
    return b"".join([_PAGE_ENTRY.pack(*entry) for entry in hashes.items() if changed.get(entry[0]) != b""])
