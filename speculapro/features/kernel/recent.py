"""The newest amounts in a journal. Its rows are never rolled up: the oldest are dropped instead."""

import struct

import cython

if not cython.compiled:  # otherwise setup.py and the .pxd file supply them
    from speculapro.features.kernel.frames import frame
    from speculapro.features.kernel.layout import (
        HOUR_MASK,
        KIND_MASK,
        MS_SHIFT,
        PLACEHOLDER,
        ROW_BYTES,
        ROW_WORDS,
        TABLE_AMOUNT,
        TABLE_NEWEST,
        TABLE_PARTY,
        TABLE_TIME,
        TABLE_TRAITS,
        TABLE_WORDS,
        UNREADABLE,
        WORD_BYTES,
    )
    from speculapro.features.kernel.measures import Measure, Posting
    from speculapro.features.kernel.posted import Posted
    from speculapro.features.kernel.rows import party_of, time_of
    from speculapro.features.kernel.words import words

_GAP = struct.pack("<Q", UNREADABLE)  # the traits of a row that stands for those that were dropped


@cython.cfunc
def read_recent(measure: Measure, postings: list[Posting], table: bytearray, posted: Posted) -> cython.void:
    rows: cython.p_ulonglong = words(table)
    posting: Posting
    number: cython.Py_ssize_t
    for posting in postings:
        frame(measure, posting)
        amounts = []
        for _, number in _newest(measure, posting, rows):
            if rows[TABLE_WORDS * number + TABLE_TRAITS] & HOUR_MASK == UNREADABLE:
                posting.reading.inexact += (measure.column,)
            else:
                amounts.append(rows[TABLE_WORDS * number + TABLE_AMOUNT] / measure.scale)
        posted.listed.append((posting.number, measure.column, amounts))


@cython.cfunc
def _newest(measure: Measure, posting: Posting, rows: cython.p_ulonglong) -> list[tuple[int, int]]:
    """The time in ms and the number of each row to list, with any gap that may have held one."""
    found: list[tuple[int, int]] = []
    number: cython.Py_ssize_t = posting.before if measure.exclude_current else posting.through
    from_s: cython.longlong = posting.start_s
    oldest_s: cython.longlong = posting.end_s
    while number and cython.cast(cython.longlong, rows[TABLE_WORDS * (number - 1) + TABLE_NEWEST]) >= from_s:
        number -= 1
        at: cython.Py_ssize_t = TABLE_WORDS * number
        time_s: cython.longlong = rows[at + TABLE_TIME]
        is_gap: cython.bint = rows[at + TABLE_TRAITS] & HOUR_MASK == UNREADABLE
        if rows[at + TABLE_TRAITS] & KIND_MASK >= PLACEHOLDER or time_s < from_s:
            continue
        if is_gap or time_s < posting.end_s:
            time_ms: cython.longlong = 1000 * time_s + (rows[at + TABLE_PARTY] >> MS_SHIFT)
            found.append((time_ms, number))
            oldest_s = min(oldest_s, time_s)
            if len(found) == measure.limit:  # only a row that is newer than one of these can still matter
                from_s = oldest_s
    found.sort(reverse=True)
    return found[: measure.limit]


@cython.cfunc
def newest_rows(rows: bytes, kept: cython.Py_ssize_t) -> bytes:
    """Of a base. The newest row that is dropped leaves a gap in its place."""
    if len(rows) <= ROW_BYTES * (kept + 1):
        return rows
    word: cython.p_ulonglong = words(rows)
    order = []
    at: cython.Py_ssize_t
    for at in range(0, len(rows) // WORD_BYTES, ROW_WORDS):
        order.append((time_of(word, at), party_of(word, at) >> MS_SHIFT, WORD_BYTES * at))
    order.sort()
    newest = b"".join([rows[start : start + ROW_BYTES] for _, _, start in order[-kept - 1 :]])
    return _GAP + newest[WORD_BYTES:]
