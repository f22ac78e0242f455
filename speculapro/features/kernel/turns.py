"""Puts a tail's rows in the order of their turns."""

import cython

if not cython.compiled:  # otherwise setup.py and the .pxd file supply them
    from speculapro.features.kernel.layout import INDEX_START, INDEX_WORDS, WORD_BYTES
    from speculapro.features.kernel.rows import arrived_at, goes_before, has_turn
    from speculapro.features.kernel.words import words


@cython.cfunc
def sort_by_turn(
    tail: cython.p_ulonglong, index: cython.p_ulonglong, count: cython.Py_ssize_t
) -> cython.void:
    """Reorders the starts in `index`, which at first are in the order of appending.

    A live row has no turn. It stays after all that were appended before it, and any others that go before it.
    """
    buffers = [bytearray(WORD_BYTES * count) for _ in range(3)]
    ordered: cython.p_ulonglong = words(buffers[0])
    spare: cython.p_ulonglong = words(buffers[1])
    live: cython.p_ulonglong = words(buffers[2])
    with_turn: cython.Py_ssize_t = 0
    at: cython.Py_ssize_t
    for at in range(count):
        if has_turn(tail, index[INDEX_WORDS * at + INDEX_START]):
            ordered[with_turn] = index[INDEX_WORDS * at + INDEX_START]
            with_turn += 1
        else:
            live[at - with_turn] = index[INDEX_WORDS * at + INDEX_START]
    # By arrival first, since a row may pass only those that arrived at about the same time.
    by_place: cython.int
    for by_place in range(2):
        width: cython.Py_ssize_t = 1
        while width < with_turn:
            _merge_runs(tail, ordered, spare, with_turn, width, by_place)
            ordered, spare, width = spare, ordered, 2 * width
    # From the end: `left` rows with turns and `at + 1 - left` live ones are still to be placed.
    left: cython.Py_ssize_t = with_turn
    for at in range(count - 1, -1, -1):
        if at >= left and (
            not left
            or ordered[left - 1] < live[at - left]
            or goes_before(tail, ordered[left - 1], live[at - left])
        ):
            index[INDEX_WORDS * at + INDEX_START] = live[at - left]
        else:
            left -= 1
            index[INDEX_WORDS * at + INDEX_START] = ordered[left]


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
                    goes_before(tail, source[second], source[first])
                    if by_place
                    else arrived_at(tail, source[second]) < arrived_at(tail, source[first])
                )
            ):
                target[at] = source[second]
                second += 1
            else:
                target[at] = source[first]
                first += 1
        start = stop
