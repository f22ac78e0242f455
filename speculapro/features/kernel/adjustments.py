"""Matches the adjustments in a journal's tail with the rows that they correct."""

import cython

from speculapro.features.kernel.pages import day_page_id
from speculapro.features.windows import DAY_S

if not cython.compiled:  # otherwise setup.py and the .pxd file supply them
    from speculapro.features.kernel.journal import Journal
    from speculapro.features.kernel.layout import (
        ADJUSTS,
        CELL_LEAST,
        CELL_MOST,
        CELL_TRAITS,
        CELL_WHEN,
        CELL_WORDS,
        HALF,
        KIND_MASK,
        PARTY_BITS,
        PLACEHOLDER,
        TABLE_AMOUNT,
        TABLE_NEWEST,
        TABLE_PARTY,
        TABLE_TIME,
        TABLE_TRAITS,
        TABLE_WORDS,
        WITHDRAWAL,
        WORD_BYTES,
    )
    from speculapro.features.kernel.words import doubles, words


@cython.cfunc
@cython.exceptval(check=False)
def amount_mark(amount: cython.ulonglong) -> cython.ulonglong:
    """How an adjustment names its row's amount, in the place of a party. Never 0."""
    return min(amount + 1, (cython.cast(cython.ulonglong, 1) << PARTY_BITS) - 1)


@cython.cfunc
@cython.exceptval(check=False)
def goes_ahead(rows: cython.p_ulonglong, at: cython.Py_ssize_t) -> cython.bint:
    """Whether it is an adjustment of the row that follows it."""
    return ADJUSTS < rows[at + TABLE_TRAITS] & KIND_MASK < WITHDRAWAL and not rows[at + TABLE_PARTY]


@cython.cfunc
@cython.exceptval(check=False)
def _named_amount(rows: cython.p_ulonglong, at: cython.Py_ssize_t) -> cython.ulonglong:
    is_withdrawal: cython.bint = rows[at + TABLE_TRAITS] & KIND_MASK == WITHDRAWAL
    return amount_mark(rows[at + TABLE_AMOUNT]) if is_withdrawal else rows[at + TABLE_PARTY]


@cython.cfunc
def match_adjustments(journal: Journal, table: bytearray) -> list:  # type: ignore[type-arg]
    """Blanks those whose payments this journal never held, as when it began after them.

    Gives, in order, the numbers of each withdrawal and of its row, unless that has been rolled up.
    """
    rows: cython.p_ulonglong = words(table)
    withdrawn: dict[int, int] = {}
    number: cython.Py_ssize_t
    for number in range(journal.base_rows, journal.base_rows + journal.tail_rows):
        at: cython.Py_ssize_t = TABLE_WORDS * number
        if rows[at + TABLE_TRAITS] & KIND_MASK <= ADJUSTS or goes_ahead(rows, at):
            continue
        own: cython.Py_ssize_t = _find_row(rows, number, withdrawn)
        if own >= 0 and rows[at + TABLE_TRAITS] & KIND_MASK == WITHDRAWAL:
            withdrawn[own] = number
        elif own < 0 and not _is_rolled_up(journal, rows, at):
            blank(table, number)
    return [(withdrawal, row) for row, withdrawal in withdrawn.items()]


@cython.cfunc
def blank(table: bytearray, number: cython.Py_ssize_t) -> cython.void:
    words(table)[TABLE_WORDS * number + TABLE_TRAITS] = PLACEHOLDER


@cython.cfunc
@cython.exceptval(check=False)
def _own_traits(traits: cython.ulonglong) -> cython.ulonglong:
    return traits - (traits & KIND_MASK)


@cython.cfunc
def _find_row(
    rows: cython.p_ulonglong, number: cython.Py_ssize_t, taken: dict[int, int]
) -> cython.Py_ssize_t:
    own: cython.Py_ssize_t = TABLE_WORDS * number
    time_s: cython.ulonglong = rows[own + TABLE_TIME]
    is_withdrawal: cython.bint = rows[own + TABLE_TRAITS] & KIND_MASK == WITHDRAWAL
    while number and rows[TABLE_WORDS * (number - 1) + TABLE_NEWEST] >= time_s:
        number -= 1
        at: cython.Py_ssize_t = TABLE_WORDS * number
        if (
            rows[at + TABLE_TIME] == time_s
            and rows[at + TABLE_TRAITS] == _own_traits(rows[own + TABLE_TRAITS])
            and amount_mark(rows[at + TABLE_AMOUNT]) == _named_amount(rows, own)
            and (not is_withdrawal or rows[at + TABLE_PARTY] == rows[own + TABLE_PARTY])
            and number not in taken
        ):
            return number
    return -1


@cython.cfunc
def _is_rolled_up(journal: Journal, rows: cython.p_ulonglong, own: cython.Py_ssize_t) -> cython.bint:
    """Whether its day has a cell that the payment may be in."""
    time_s: cython.longlong = rows[own + TABLE_TIME]
    page: bytes = (journal.pages or {}).get(day_page_id(time_s), b"")
    cell: cython.p_ulonglong = words(page)
    number: cython.p_double = doubles(page)
    at: cython.Py_ssize_t
    for at in range(0, len(page) // WORD_BYTES, CELL_WORDS):
        start_s: cython.longlong = cell[at + CELL_WHEN] >> HALF
        if (
            cell[at + CELL_TRAITS] == _own_traits(rows[own + TABLE_TRAITS])
            and time_s - time_s % DAY_S <= start_s <= time_s
            and amount_mark(int(number[at + CELL_LEAST])) <= _named_amount(rows, own)
            and amount_mark(int(number[at + CELL_MOST])) >= _named_amount(rows, own)
        ):
            return True
    return False
