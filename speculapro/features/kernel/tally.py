"""Reads one feature for every posting to a journal, from its table of rows and its pages."""

from math import sqrt

import cython

from speculapro.features.definitions import AGGS

if not cython.compiled:  # otherwise setup.py and the .pxd file supply them
    from speculapro.features.kernel.distinct import Distinct
    from speculapro.features.kernel.layout import (
        ADJUSTS,
        CELL_LEAST,
        CELL_MOST,
        CELL_SQUARES,
        CELL_TOTAL,
        CELL_TRAITS,
        CELL_WHEN,
        CELL_WORDS,
        CHANNEL_SHIFT,
        FLOW_MASK,
        GROUP_FLOW_SHIFT,
        GROUP_SIZE_MASK,
        HALF,
        HOUR_SHIFT,
        KIND_MASK,
        LABEL_MASK,
        NET_IN,
        SKETCH_BYTES,
        TABLE_AMOUNT,
        TABLE_NEWEST,
        TABLE_PARTY,
        TABLE_TIME,
        TABLE_TRAITS,
        TABLE_WORDS,
        TYPE_SHIFT,
        WITHDRAWAL,
        WORD_BYTES,
    )
    from speculapro.features.kernel.measures import Measure, Posting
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
def _frame(measure: Measure, posting: Posting) -> cython.void:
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
def _first_row_from(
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


@cython.cfunc
@cython.exceptval(check=False)
def _is_listed(label: cython.ulonglong, listed: bytes) -> cython.bint:
    """An empty list allows every label."""
    labels: cython.p_ulonglong = words(listed)
    at: cython.Py_ssize_t = 0
    while at < len(listed) // WORD_BYTES and labels[at] != label:
        at += 1
    return at < len(listed) // WORD_BYTES or not listed


@cython.final
@cython.cclass
class Tally:
    def __init__(self) -> None:
        self._distinct = Distinct()
        self.has_adjustments = False  # the table that is to be read

    @cython.cfunc
    def read(
        self, measure: Measure, postings: list[Posting], table: bytearray, pages: list[bytes]
    ) -> cython.void:
        """`postings` are in the journal's order. Those that share a window share one pass over it."""
        self._measure = measure
        rows: cython.p_ulonglong = words(table)
        posting: Posting
        for posting in postings:
            _frame(measure, posting)
        leading: cython.Py_ssize_t
        following: cython.Py_ssize_t
        for leading in range(len(postings)):
            leader: Posting = postings[leading]
            if not leader.is_pending:
                continue
            self._begin(leader, pages)
            added: cython.Py_ssize_t = _first_row_from(rows, leader.before, leader.start_s)
            for following in range(leading, len(postings)):
                posting = postings[following]
                if posting.start_s != leader.start_s or posting.end_s != leader.end_s:
                    continue
                if measure.same_hour and posting.hour != leader.hour:
                    continue
                stop: cython.Py_ssize_t = posting.before if measure.exclude_current else posting.through
                self._add_rows(rows, added, stop)
                if self.has_adjustments:
                    self._adjust_by_rows(rows, added, stop)
                added = max(added, stop)
                posting.values[measure.column] = self._value()
                if self._withdrawn and self._is_in_doubt() and measure.column not in posting.reading.inexact:
                    posting.reading.inexact += (measure.column,)
                posting.is_pending = False

    @cython.cfunc
    def _begin(self, posting: Posting, pages: list[bytes]) -> cython.void:
        measure: Measure = self._measure
        self._start_s = posting.start_s
        self._end_s = posting.end_s
        self._pattern = measure.pattern | (posting.hour << HOUR_SHIFT if measure.same_hour else 0)
        self._count = 0
        self._total = self._least = self._most = self._squares = 0.0
        self._withdrawn = False
        self._least_withdrawn = self._most_withdrawn = 0.0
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
    def _accepts(self, traits: cython.ulonglong) -> cython.bint:
        if (
            not self._measure.flows >> (traits & FLOW_MASK) & 1
            or traits & self._measure.mask != self._pattern
        ):
            return False
        return not self._measure.has_lists or (
            _is_listed(traits >> TYPE_SHIFT & LABEL_MASK, self._measure.types)
            and _is_listed(traits >> CHANNEL_SHIFT, self._measure.channels)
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
        for at in range(TABLE_WORDS * first, TABLE_WORDS * stop, TABLE_WORDS):
            time_s: cython.longlong = table[at + TABLE_TIME]
            if not (self._start_s <= time_s < self._end_s and self._accepts(table[at + TABLE_TRAITS])):
                continue
            if not self._measure.is_distinct:
                amount: cython.double = cython.cast(cython.longlong, table[at + TABLE_AMOUNT])
                self._add(1, amount, amount, amount, 0.0)
            elif table[at + TABLE_PARTY]:
                self._distinct.add(table[at + TABLE_PARTY])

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
        for at in range(TABLE_WORDS * first, TABLE_WORDS * stop, TABLE_WORDS):
            time_s: cython.longlong = table[at + TABLE_TIME]
            traits: cython.ulonglong = table[at + TABLE_TRAITS]
            matches: cython.longlong = flows >> (traits & FLOW_MASK) & 1
            matches &= (start_s <= time_s) & (time_s < end_s) & (traits & mask == pattern)
            amount: cython.longlong = cython.cast(cython.longlong, table[at + TABLE_AMOUNT]) & -matches
            count += matches
            total += amount
            most = max(most, amount)
        self._add(count, total, 0.0, most, 0.0)

    @cython.cfunc
    def _add_cells(self, page: bytes) -> cython.void:
        cell: cython.p_ulonglong = words(page)
        number: cython.p_double = doubles(page)
        at: cython.Py_ssize_t
        for at in range(0, len(page) // WORD_BYTES, CELL_WORDS):
            time_s: cython.longlong = cell[at + CELL_WHEN] >> HALF
            if not self._start_s <= time_s < self._end_s:
                continue
            count: cython.longlong = cell[at + CELL_WHEN] - (time_s << HALF)
            least: cython.double = number[at + CELL_LEAST]
            most: cython.double = number[at + CELL_MOST]
            if cell[at + CELL_TRAITS] & KIND_MASK > ADJUSTS:
                self._adjust(cell[at + CELL_TRAITS], count, number[at + CELL_TOTAL], least, most)
            elif self._accepts(cell[at + CELL_TRAITS]):
                self._add(count, number[at + CELL_TOTAL], least, most, number[at + CELL_SQUARES])

    @cython.cfunc
    @cython.exceptval(check=False)
    def _adjust_by_rows(
        self, table: cython.p_ulonglong, first: cython.Py_ssize_t, stop: cython.Py_ssize_t
    ) -> cython.void:
        at: cython.Py_ssize_t
        for at in range(TABLE_WORDS * first, TABLE_WORDS * stop, TABLE_WORDS):
            time_s: cython.longlong = table[at + TABLE_TIME]
            if table[at + TABLE_TRAITS] & KIND_MASK > ADJUSTS and self._start_s <= time_s < self._end_s:
                amount: cython.double = cython.cast(cython.longlong, table[at + TABLE_AMOUNT])
                self._adjust(table[at + TABLE_TRAITS], 1, amount, amount, amount)

    @cython.cfunc
    @cython.exceptval(check=False)
    def _adjust(
        self,
        traits: cython.ulonglong,
        count: cython.longlong,
        total: cython.double,
        least: cython.double,
        most: cython.double,
    ) -> cython.void:
        kind: cython.ulonglong = traits & KIND_MASK
        agg: cython.Py_ssize_t = self._measure.agg
        if not ((kind == WITHDRAWAL or self._measure.is_net) and self._accepts(traits - kind)):
            return
        if agg == COUNT or agg == SUM or agg == AVG:  # noqa: SIM109
            self._count += count if kind == NET_IN else -count
            self._total += total if kind == NET_IN else -total
        else:  # a withdrawal is still here only if its row is in a page, which cannot give it up
            self._least_withdrawn = min(self._least_withdrawn, least) if self._withdrawn else least
            self._most_withdrawn = max(self._most_withdrawn, most)
            self._withdrawn = True

    @cython.cfunc
    def _is_in_doubt(self) -> cython.bint:
        """Whether an amount that was withdrawn may still show in the value."""
        measure: Measure = self._measure
        if measure.is_distinct:  # the row that takes its place has the same party
            return measure.has_where or measure.exclude_current
        if measure.agg == MAX:
            return self._most_withdrawn >= self._most
        return measure.agg != MIN or self._least_withdrawn <= self._least

    @cython.cfunc
    def _add_parties(self, page: bytes) -> cython.void:
        word: cython.p_ulonglong = words(page)
        at: cython.Py_ssize_t = 0
        each: cython.Py_ssize_t
        while at < len(page) // WORD_BYTES:
            time_s: cython.longlong = word[at] >> HALF
            listed: cython.Py_ssize_t = word[at] & GROUP_SIZE_MASK
            flow: cython.ulonglong = word[at] >> GROUP_FLOW_SHIFT & FLOW_MASK
            is_inside: cython.bint = self._start_s <= time_s < self._end_s
            if is_inside and flow | ADJUSTS >= WITHDRAWAL and self._measure.has_where:
                self._adjust(flow | ADJUSTS, 0, 0.0, 0.0, 0.0)
            elif is_inside and self._accepts(flow):
                if not listed:
                    self._distinct.merge(page, WORD_BYTES * (at + 1))
                for each in range(at + 1, at + 1 + listed):
                    self._distinct.add(word[each])
            at += 1 + (listed or SKETCH_BYTES // WORD_BYTES)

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
