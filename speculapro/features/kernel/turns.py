"""Puts a tail's rows in the order of their turns."""

import cython

from speculapro.features.keys import LEASE_S

if not cython.compiled:  # otherwise setup.py and the .pxd file supply them
    from speculapro.features.kernel.layout import (
        HALF,
        HAS_TURN,
        INDEX_START,
        INDEX_WORDS,
        LENGTH_MASK,
        TAIL_STAMP,
        TURN_ARRIVED,
        TURN_OPEN,
        TURN_PLACE,
        TURN_WORDS,
        WORD_BYTES,
    )
    from speculapro.features.kernel.rows import age_s_at, clock_at
    from speculapro.features.kernel.words import words

_LEASE_S = cython.declare(cython.ulonglong, LEASE_S)
_LOW_32 = cython.declare(cython.ulonglong, 0xFFFFFFFF)


@cython.cfunc
def sort_by_turn(
    tail: cython.p_ulonglong, index: cython.p_ulonglong, count: cython.Py_ssize_t
) -> cython.void:
    """Reorders the starts in `index`, which at first are in the order of appending.

    A live row has no turn. It stays after all that were appended before it, and any others that go before it.
    """
    buffers = bytearray(WORD_BYTES * count), bytearray(WORD_BYTES * count), bytearray(WORD_BYTES * count)
    ordered: cython.p_ulonglong = words(buffers[0])  # where each row's turn is, and then where it starts
    spare: cython.p_ulonglong = words(buffers[1])
    live: cython.p_ulonglong = words(buffers[2])
    with_turn: cython.Py_ssize_t = 0
    last_arrived_ms: cython.ulonglong = 0
    first_closed_ms: cython.ulonglong = 0
    at: cython.Py_ssize_t
    for at in range(count):
        start: cython.ulonglong = index[INDEX_WORDS * at + INDEX_START]
        if tail[start + TAIL_STAMP] & HAS_TURN:
            turn: cython.ulonglong = start + (tail[start + TAIL_STAMP] & LENGTH_MASK) - TURN_WORDS
            last_arrived_ms = max(last_arrived_ms, tail[turn + TURN_ARRIVED])
            if not with_turn or tail[turn + TURN_OPEN] < first_closed_ms:
                first_closed_ms = tail[turn + TURN_OPEN]
            ordered[with_turn] = turn << HALF | start
            with_turn += 1
        else:
            live[at - with_turn] = start
    # A row may pass only those that arrived at about the same time. Unless all did, sort by arrival first.
    by_place: cython.int
    for by_place in range(last_arrived_ms <= first_closed_ms, 2):
        width: cython.Py_ssize_t = 1
        while width < with_turn:
            _merge_runs(tail, ordered, spare, with_turn, width, by_place)
            ordered, spare, width = spare, ordered, 2 * width
    # From the end: `left` rows with turns and `at + 1 - left` live ones are still to be placed.
    left: cython.Py_ssize_t = with_turn
    for at in range(count - 1, -1, -1):
        if at >= left and (
            not left
            or ordered[left - 1] & _LOW_32 < live[at - left]
            or _goes_before_live(tail, ordered[left - 1] >> HALF, live[at - left])
        ):
            index[INDEX_WORDS * at + INDEX_START] = live[at - left]
        else:
            left -= 1
            index[INDEX_WORDS * at + INDEX_START] = ordered[left] & _LOW_32


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _goes_before(tail: cython.p_ulonglong, turn: cython.Py_ssize_t, other: cython.Py_ssize_t) -> cython.bint:
    place_ms: cython.ulonglong = tail[turn + TURN_PLACE]
    other_ms: cython.ulonglong = tail[other + TURN_PLACE]
    is_earlier: cython.bint = place_ms < other_ms or (place_ms == other_ms and turn < other)
    return is_earlier and tail[turn + TURN_ARRIVED] <= tail[other + TURN_OPEN]


@cython.cfunc
@cython.exceptval(check=False)
def _goes_before_live(
    tail: cython.p_ulonglong, turn: cython.Py_ssize_t, row: cython.Py_ssize_t
) -> cython.bint:
    """A live row's lease shows when it was written."""
    place_s: cython.longlong = tail[turn + TURN_PLACE] // 1000
    lease: cython.ulonglong = tail[turn + TURN_ARRIVED] // 1000 + 1 + _LEASE_S
    return place_s < clock_at(tail, row) and age_s_at(tail, row, lease) == 0


@cython.cfunc
@cython.exceptval(check=False)
def _merge_runs(
    tail: cython.p_ulonglong,
    source: cython.p_ulonglong,
    target: cython.p_ulonglong,
    count: cython.Py_ssize_t,
    width: cython.Py_ssize_t,
    by_place: cython.bint,
) -> cython.void:
    """One pass of a stable merge sort."""
    start: cython.Py_ssize_t = 0
    at: cython.Py_ssize_t
    while start < count:
        first: cython.Py_ssize_t = start
        second: cython.Py_ssize_t = min(start + width, count)
        middle: cython.Py_ssize_t = second
        stop: cython.Py_ssize_t = min(start + 2 * width, count)
        for at in range(start, stop):
            if first == middle or (
                second < stop
                and (
                    _goes_before(tail, source[second] >> HALF, source[first] >> HALF)
                    if by_place
                    else tail[(source[second] >> HALF) + TURN_ARRIVED]
                    < tail[(source[first] >> HALF) + TURN_ARRIVED]
                )
            ):
                target[at] = source[second]
                second += 1
            else:
                target[at] = source[first]
                first += 1
        start = stop
