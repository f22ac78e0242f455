"""Reads each record's features and signals from its journals, as of its own row."""

import cython

if not cython.compiled:  # otherwise setup.py and the .pxd file supply them
    from speculapro.features.kernel.adjustments import blank, goes_ahead, match_adjustments
    from speculapro.features.kernel.journal import Journal
    from speculapro.features.kernel.layout import (
        ADJUSTS,
        HALF,
        INDEX_CLOCK,
        INDEX_IS_OURS,
        INDEX_START,
        INDEX_WORDS,
        POSTED_NEXT,
        POSTED_RECORD,
        POSTED_WORDS,
        TABLE_NEWEST,
        TABLE_TRAITS,
        TABLE_WORDS,
        TAIL_MARKER,
        TAIL_ROW,
        WORD_BYTES,
    )
    from speculapro.features.kernel.measures import Measure, Posting
    from speculapro.features.kernel.profile import Profile
    from speculapro.features.kernel.recent import read_recent
    from speculapro.features.kernel.rows import unpack
    from speculapro.features.kernel.tally import Tally
    from speculapro.features.kernel.words import doubles, words

_NO_PAGES: list[bytes] = []


@cython.cfunc
def read_journal(journal: Journal, tally: Tally) -> cython.Py_ssize_t:
    """Once it is loaded. Returns how many of its postings were not read as of their own row."""
    readers: list[Posting] = []
    misplaced: cython.Py_ssize_t = _place_all(journal, readers)
    if readers and journal.kind.measures:
        tally.cell, tally.width = doubles(journal.posted.cells()), journal.posted.width
        _read_features(journal, readers, tally)
    if readers and journal.kind.keeps_profile:
        _read_signals(journal, readers)
    return misplaced


@cython.cfunc
def _place_all(journal: Journal, readers: list[Posting]) -> cython.Py_ssize_t:
    """Puts the postings that have a reading in `readers`, in the journal's order."""
    misplaced: cython.Py_ssize_t = 0
    guess: cython.Py_ssize_t = max(0, journal.tail_rows - journal.posted_rows)
    previous: cython.Py_ssize_t = 0
    in_order: cython.bint = True
    posted: cython.p_ulonglong = journal.posted.word
    at: cython.Py_ssize_t = journal.first
    while at:
        posting: Posting = journal.posted.postings[posted[at + POSTED_RECORD]]
        row_at: cython.Py_ssize_t = at + POSTED_WORDS
        at = posted[at + POSTED_NEXT]
        posting.is_inexact = False
        if _place(journal, posting, posted[row_at + TAIL_MARKER], guess):
            guess = posting.through - journal.base_rows
        elif posting.reading is not None:
            _place_folded(journal, posting, row_at)
            posting.is_inexact = True
            misplaced += 1
        if posting.reading is not None:
            readers.append(posting)
            posting.is_inexact = posting.is_inexact or journal.lacks_a_page
            in_order = in_order and posting.before >= previous
            previous = posting.before
    if not in_order:
        readers.sort(key=_position)
    return misplaced


def _position(posting: Posting) -> tuple[int, int]:
    return posting.before, posting.through


@cython.cfunc
def _place(
    journal: Journal, posting: Posting, marker: cython.ulonglong, guess: cython.Py_ssize_t
) -> cython.bint:
    index: cython.p_ulonglong = words(journal.index)
    tail: cython.p_ulonglong = words(journal.tail)
    step: cython.Py_ssize_t
    for step in range(journal.tail_rows):
        number: cython.Py_ssize_t = (
            guess + step - (journal.tail_rows if guess + step >= journal.tail_rows else 0)
        )
        if tail[index[INDEX_WORDS * number + INDEX_START] + TAIL_MARKER] == marker:
            posting.before = journal.base_rows + number
            posting.through = posting.before + 1
            posting.clock_s = index[INDEX_WORDS * number + INDEX_CLOCK]
            index[INDEX_WORDS * number + INDEX_IS_OURS] = 1
            return True
    return False


@cython.cfunc
def _place_folded(journal: Journal, posting: Posting, row_at: cython.Py_ssize_t) -> cython.void:
    """The best place for a row that has left the tail: its twin in the base, else the base's start."""
    table, own = journal.table(0), bytearray(WORD_BYTES * TABLE_WORDS)
    unpack(journal.posted.word, row_at + TAIL_ROW, words(own), 0, 1)
    found: cython.Py_ssize_t = table.rfind(own[: WORD_BYTES * TABLE_NEWEST], 0, len(own) * journal.base_rows)
    posting.before = max(0, found) // len(own)
    posting.through = posting.before + (found >= 0)
    posting.clock_s = journal.clock_s


@cython.cfunc
def _read_features(journal: Journal, readers: list[Posting], tally: Tally) -> cython.void:
    earliest_s: cython.longlong = 1 << 40
    posting: Posting
    for posting in readers:
        earliest_s = min(earliest_s, posting.time_s)
    table = journal.table(0 if journal.adjusted_s else earliest_s - journal.kind.farthest_s)
    by_slot: dict[int, list[bytes]] = {}
    if journal.pages:
        for page_id, page in journal.pages.items():
            by_slot.setdefault(page_id >> HALF, []).append(page)
    if journal.adjusted_s:
        _leave_own_adjustments_out(readers, words(table))
        # Each withdrawal changes the table for those who read after it.
        for withdrawal, row in match_adjustments(journal, table):
            earlier = _up_to(readers, withdrawal)
            _read_measures(journal, earlier, tally, table, by_slot)
            readers = readers[len(earlier) :]
            blank(table, withdrawal)
            blank(table, row)
    _read_measures(journal, readers, tally, table, by_slot)


@cython.cfunc
def _up_to(readers: list[Posting], number: cython.Py_ssize_t) -> list[Posting]:
    count: cython.Py_ssize_t = 0
    posting: Posting
    for posting in readers:
        count += posting.before <= number
    return readers[:count]


@cython.cfunc
def _leave_own_adjustments_out(readers: list[Posting], table: cython.p_ulonglong) -> cython.void:
    """Those that go ahead of a row are no part of what came before it."""
    posting: Posting
    for posting in readers:
        while posting.is_update and posting.before and goes_ahead(table, TABLE_WORDS * (posting.before - 1)):
            posting.before -= 1


@cython.cfunc
def _read_measures(
    journal: Journal, readers: list[Posting], tally: Tally, table: bytearray, by_slot: dict[int, list[bytes]]
) -> cython.void:
    if not readers:
        return
    tally.has_adjustments = _has_adjustments(table)
    measure: Measure
    for measure in journal.kind.measures:
        if measure.limit:
            read_recent(measure, readers, table, journal.posted)
        else:
            pages = by_slot.get(measure.page_slot, _NO_PAGES) if by_slot else _NO_PAGES
            tally.read(measure, readers, table, pages)


@cython.cfunc
def _has_adjustments(table: bytearray) -> cython.bint:
    rows: cython.p_ulonglong = words(table)
    traits: cython.ulonglong = 0
    at: cython.Py_ssize_t
    for at in range(TABLE_TRAITS, len(table) // WORD_BYTES, TABLE_WORDS):
        traits |= rows[at]
    return traits & ADJUSTS != 0


@cython.cfunc
def _read_signals(journal: Journal, readers: list[Posting]) -> cython.void:
    profile: Profile = journal.stored_profile()
    added: cython.Py_ssize_t = 0
    posting: Posting
    for posting in readers:
        journal.add_to_profile(profile, added, posting.before - journal.base_rows)
        added = max(added, posting.before - journal.base_rows)
        profile.enter(posting.clock_s)
        is_noted: cython.bint = posting.is_update or posting.through <= journal.base_rows
        posting.reading.signals = profile.signals(posting.signals_row, is_noted)
