"""Which stretch of time, and which of a table's rows, a posting reads for one feature."""

import cython

if not cython.compiled:  # otherwise setup.py and the .pxd file supply them
    from speculapro.features.kernel.layout import TABLE_NEWEST, TABLE_WORDS
    from speculapro.features.kernel.measures import Measure, Posting


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _bucket_start(time_s: cython.longlong, width_s: cython.longlong) -> cython.longlong:
    # The offset, a whole number of days, keeps C's remainder right for windows that start before 1970.
    return time_s - (time_s + 86400000) % width_s


@cython.cfunc
def frame(measure: Measure, posting: Posting) -> cython.void:
    width_s: cython.longlong = measure.width_s
    if measure.calendar >= 0:
        posting.start_s = posting.local.starts_s[measure.calendar]
        posting.end_s = posting.local.day_end_s
    else:
        oldest_s: cython.longlong = _bucket_start(posting.time_s - measure.window_s, width_s)
        posting.start_s = oldest_s + measure.skipped_buckets * width_s
        posting.end_s = _bucket_start(posting.time_s, width_s) + width_s
    wanted_s: cython.longlong = posting.start_s
    if posting.clock_s - measure.kept_s > wanted_s:
        posting.start_s = max(wanted_s, _bucket_start(posting.clock_s - measure.kept_s - 1, width_s))
    if posting.is_inexact or posting.start_s > wanted_s:  # so late that part of its window is gone
        posting.reading.inexact += (measure.column,)
    posting.is_pending = True


@cython.cfunc
@cython.exceptval(check=False)
def first_row_from(
    table: cython.p_ulonglong, stop: cython.Py_ssize_t, start_s: cython.longlong
) -> cython.Py_ssize_t:
    low: cython.Py_ssize_t = 0
    while low < stop:
        middle: cython.Py_ssize_t = (low + stop) >> 1
        if cython.cast(cython.longlong, table[TABLE_WORDS * middle + TABLE_NEWEST]) < start_s:
            low = middle + 1
        else:
            stop = middle
    return low
