"""Reads one feature for every visit to a journal.

`table` has five words for each raw row, in order of arrival: time, kind, amount, party, and the newest
time up to that row. Rolled-up rows are in `pages`, whose layout pages.py gives.
"""

from math import sqrt

import cython

from speculapro.features.definitions import AGGS

if not cython.compiled:  # otherwise the .pxd file imports them
    from speculapro.features.kernel.distinct import Distinct
    from speculapro.features.kernel.measures import Measure, Visit
    from speculapro.features.kernel.words import doubles, words

COUNT = cython.declare(cython.int, AGGS.index("count"))
SUM = cython.declare(cython.int, AGGS.index("sum"))
MAX = cython.declare(cython.int, AGGS.index("max"))
MIN = cython.declare(cython.int, AGGS.index("min"))
AVG = cython.declare(cython.int, AGGS.index("avg"))
STDDEV = cython.declare(cython.int, AGGS.index("stddev"))


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _bucket_start(time_s: cython.longlong, width_s: cython.longlong) -> cython.longlong:
    # The offset, a whole number of days, keeps C's remainder right for windows that start before 1970.
    return time_s - (time_s + 86400000) % width_s


@cython.cfunc
def _frame(measure: Measure, visit: Visit) -> cython.void:
    width_s: cython.longlong = measure.width_s
    if measure.calendar >= 0:
        visit.start_s = visit.local.starts_s[measure.calendar]
        visit.end_s = visit.local.day_end_s
    else:
        oldest_s: cython.longlong = _bucket_start(visit.time_s - measure.window_s, width_s)
        visit.start_s = oldest_s + measure.skipped_buckets * width_s
        visit.end_s = _bucket_start(visit.time_s, width_s) + width_s
    wanted_s: cython.longlong = visit.start_s
    if visit.clock_s - measure.kept_s > wanted_s:
        visit.start_s = max(wanted_s, _bucket_start(visit.clock_s - measure.kept_s - 1, width_s))
    if visit.is_doubtful or visit.start_s > wanted_s:  # so late that part of its window is gone
        visit.reading.inexact += (measure.column,)
    visit.is_pending = True


@cython.cfunc
@cython.exceptval(check=False)
def _first_row_from(
    table: cython.p_ulonglong, stop: cython.Py_ssize_t, start_s: cython.longlong
) -> cython.Py_ssize_t:
    low: cython.Py_ssize_t = 0
    while low < stop:
        middle: cython.Py_ssize_t = (low + stop) >> 1
        if cython.cast(cython.longlong, table[5 * middle + 4]) < start_s:
            low = middle + 1
        else:
            stop = middle
    return low


@cython.cfunc
@cython.exceptval(check=False)
def _is_listed(label: cython.ulonglong, listed: bytes) -> cython.bint:
    """An empty list allows every label."""
    labels: cython.p_ulonglong = words(listed)
    at: cython.Py_ssize_t = 0
    while at < len(listed) >> 3 and labels[at] != label:
        at += 1
    return at < len(listed) >> 3 or not listed


@cython.final
@cython.cclass
class Tally:
    def __init__(self) -> None:
        self._distinct = Distinct()

    @cython.cfunc
    def read(
        self, measure: Measure, visits: list[Visit], table: bytearray, pages: list[bytes]
    ) -> cython.void:
        """`visits` are in the journal's order. Those that share a window share one pass over it."""
        self._measure = measure
        rows: cython.p_ulonglong = words(table)
        visit: Visit
        for visit in visits:
            _frame(measure, visit)
        leading: cython.Py_ssize_t
        following: cython.Py_ssize_t
        for leading in range(len(visits)):
            leader: Visit = visits[leading]
            if not leader.is_pending:
                continue
            self._begin(leader, pages)
            added: cython.Py_ssize_t = _first_row_from(rows, leader.before, leader.start_s)
            for following in range(leading, len(visits)):
                visit = visits[following]
                if visit.start_s != leader.start_s or visit.end_s != leader.end_s:
                    continue
                if measure.same_hour and visit.hour != leader.hour:
                    continue
                stop: cython.Py_ssize_t = visit.before if measure.exclude_current else visit.through
                self._add_rows(rows, added, stop)
                added = max(added, stop)
                visit.values[measure.column] = self._value()
                visit.is_pending = False

    @cython.cfunc
    def _begin(self, visit: Visit, pages: list[bytes]) -> cython.void:
        measure: Measure = self._measure
        self._start_s = visit.start_s
        self._end_s = visit.end_s
        self._pattern = measure.pattern | (visit.hour << 4 if measure.same_hour else 0)
        self._count = 0
        self._total = self._least = self._most = self._squares = 0.0
        if measure.is_distinct:
            self._distinct.clear()
        for page in pages:
            if measure.is_distinct:
                self._add_parties(page)
            else:
                self._add_cells(page)

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def _accepts(self, kind: cython.ulonglong) -> cython.bint:
        if not self._measure.flows >> (kind & 15) & 1 or kind & self._measure.mask != self._pattern:
            return False
        return not self._measure.has_lists or (
            _is_listed(kind >> 10 & 0x7FFFFFF, self._measure.types)
            and _is_listed(kind >> 37, self._measure.channels)
        )

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def _add(
        self,
        count: cython.longlong,
        total: cython.double,
        least: cython.double,
        most: cython.double,
        squares: cython.double,
    ) -> cython.void:
        if self._count and self._measure.agg == STDDEV:
            # Chan's update: subtracting sums of squares would lose small spreads around large amounts.
            gap: cython.double = total / count - self._total / self._count
            self._squares += gap * gap * self._count * count / (self._count + count)
        self._squares += squares
        self._least = min(self._least, least) if self._count else least
        self._most = max(self._most, most)
        self._total += total
        self._count += count

    @cython.cfunc
    @cython.exceptval(check=False)
    def _add_rows(
        self, table: cython.p_ulonglong, first: cython.Py_ssize_t, stop: cython.Py_ssize_t
    ) -> cython.void:
        if self._measure.is_plain:
            self._add_plain_rows(table, first, stop)
            return
        at: cython.Py_ssize_t
        for at in range(5 * first, 5 * stop, 5):
            time_s: cython.longlong = table[at]
            if not (self._start_s <= time_s < self._end_s and self._accepts(table[at + 1])):
                continue
            if not self._measure.is_distinct:
                amount: cython.double = cython.cast(cython.longlong, table[at + 2])
                self._add(1, amount, amount, amount, 0.0)
            elif table[at + 3]:
                self._distinct.add(table[at + 3])

    @cython.cfunc
    @cython.exceptval(check=False)
    def _add_plain_rows(
        self, table: cython.p_ulonglong, first: cython.Py_ssize_t, stop: cython.Py_ssize_t
    ) -> cython.void:
        """The common case, without branches: which rows match cannot be predicted."""
        start_s: cython.longlong = self._start_s
        end_s: cython.longlong = self._end_s
        flows: cython.ulonglong = self._measure.flows
        mask: cython.ulonglong = self._measure.mask
        pattern: cython.ulonglong = self._pattern
        count: cython.longlong = 0
        most: cython.longlong = 0
        total: cython.double = 0.0
        at: cython.Py_ssize_t
        for at in range(5 * first, 5 * stop, 5):
            time_s: cython.longlong = table[at]
            kind: cython.ulonglong = table[at + 1]
            matches: cython.longlong = flows >> (kind & 15) & 1
            matches &= (start_s <= time_s) & (time_s < end_s) & (kind & mask == pattern)
            amount: cython.longlong = cython.cast(cython.longlong, table[at + 2]) & -matches
            count += matches
            total += amount
            most = max(most, amount)
        self._add(count, total, 0.0, most, 0.0)

    @cython.cfunc
    def _add_cells(self, page: bytes) -> cython.void:
        cell: cython.p_ulonglong = words(page)
        number: cython.p_double = doubles(page)
        at: cython.Py_ssize_t
        for at in range(0, len(page) >> 3, 6):
            time_s: cython.longlong = cell[at + 1] >> 32
            if self._start_s <= time_s < self._end_s and self._accepts(cell[at]):
                count: cython.longlong = cell[at + 1] - (time_s << 32)
                self._add(count, number[at + 2], number[at + 3], number[at + 4], number[at + 5])

    @cython.cfunc
    def _add_parties(self, page: bytes) -> cython.void:
        word: cython.p_ulonglong = words(page)
        at: cython.Py_ssize_t = 0
        each: cython.Py_ssize_t
        while at < len(page) >> 3:
            time_s: cython.longlong = word[at] >> 32
            listed: cython.Py_ssize_t = word[at] & 0xFFFF
            if self._start_s <= time_s < self._end_s and self._accepts(word[at] >> 16 & 15):
                if not listed:
                    self._distinct.merge(page, 8 * (at + 1))
                for each in range(at + 1, at + 1 + listed):
                    self._distinct.add(word[each])
            at += 1 + (listed or 2048)

    @cython.cfunc
    def _value(self) -> object:
        measure: Measure = self._measure
        if measure.is_distinct:
            return self._distinct.count()
        if measure.agg == COUNT:
            return self._count
        if not self._count:
            return 0.0
        if measure.agg == SUM:
            return self._total / measure.scale
        if measure.agg == MAX:
            return self._most / measure.scale
        if measure.agg == MIN:
            return self._least / measure.scale
        if measure.agg == AVG:
            return self._total / (self._count * measure.scale)
        return sqrt(self._squares / self._count) / measure.scale
