"""Reads one feature for every posting to a journal, from its table of rows and its pages."""

from math import sqrt

import cython

from speculapro.features.definitions import AGGS

if not cython.compiled:  # otherwise setup.py and the .pxd file supply them
    from speculapro.features.kernel.distinct import Distinct
    from speculapro.features.kernel.frames import first_row_from, frame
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
        HOUR_MASK,
        HOUR_SHIFT,
        KIND_MASK,
        LABEL_MASK,
        NEGATIVE,
        NET_IN,
        SKETCH_BYTES,
        TABLE_AMOUNT,
        TABLE_PARTY,
        TABLE_TIME,
        TABLE_TRAITS,
        TABLE_WORDS,
        TYPE_SHIFT,
        UNREADABLE,
        WITHDRAWAL,
        WORD_BYTES,
        ZEROS_MASK,
        ZEROS_SHIFT,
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
@cython.exceptval(check=False)
def _is_listed(label: cython.ulonglong, listed: bytes) -> cython.bint:
    """An empty list allows every label."""
    labels: cython.p_ulonglong = words(listed)
    at: cython.Py_ssize_t = 0
    while at < len(listed) // WORD_BYTES and labels[at] != label:
        at += 1
    return at < len(listed) // WORD_BYTES or not listed


@cython.cfunc
@cython.exceptval(check=False)
def _factor(traits: cython.ulonglong) -> cython.double:
    """What turns the digits of a measured number into millionths."""
    factor: cython.double = -1.0 if traits & NEGATIVE else 1.0
    zeros: cython.ulonglong = traits >> ZEROS_SHIFT & ZEROS_MASK
    while zeros:
        factor, zeros = 10.0 * factor, zeros - 1
    return factor


@cython.final
@cython.cclass
class Tally:
    def __init__(self) -> None:
        self._distinct = Distinct()
        # Of the journal that is to be read: its table, and its batch's cells.
        self.has_adjustments = False
        self.cell, self.width = doubles(b""), 0

    @cython.cfunc
    def read(
        self, measure: Measure, postings: list[Posting], table: bytearray, pages: list[bytes]
    ) -> cython.void:
        """`postings` are in the journal's order. Those that share a window share one pass over it."""
        self._measure = measure
        rows: cython.p_ulonglong = words(table)
        posting: Posting
        for posting in postings:
            frame(measure, posting)
        leading: cython.Py_ssize_t
        following: cython.Py_ssize_t
        for leading in range(len(postings)):
            leader: Posting = postings[leading]
            if not leader.is_pending:
                continue
            self._begin(leader, pages)
            added: cython.Py_ssize_t = first_row_from(rows, leader.before, leader.start_s)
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
                self.cell[self.width * posting.number + measure.column] = self._value()
                is_off: cython.bint = measure.has_of and (self._unreadable or self._has_lost_digits())
                is_off = is_off or (self._withdrawn and self._is_in_doubt())
                if is_off and measure.column not in posting.reading.inexact:
                    posting.reading.inexact += (measure.column,)
                posting.is_pending = False

    @cython.cfunc
    def _begin(self, posting: Posting, pages: list[bytes]) -> cython.void:
        measure: Measure = self._measure
        self._start_s = posting.start_s
        self._end_s = posting.end_s
        self._pattern = measure.pattern | (posting.hour << HOUR_SHIFT if measure.same_hour else 0)
        self._count = self._unreadable = 0
        self._total = self._least = self._most = self._squares = self._gross = 0.0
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
        self._most = max(self._most, most) if self._count else most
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
            if not self._measure.is_distinct or table[at + TABLE_TRAITS] & HOUR_MASK == UNREADABLE:
                amount: cython.double = cython.cast(cython.longlong, table[at + TABLE_AMOUNT])
                self._add_measured(table[at + TABLE_TRAITS], 1, amount, amount, amount, 0.0)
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
    @cython.exceptval(check=False)
    def _add_measured(
        self,
        traits: cython.ulonglong,
        count: cython.longlong,
        total: cython.double,
        least: cython.double,
        most: cython.double,
        squares: cython.double,
    ) -> cython.void:
        if not self._measure.has_of:
            self._add(count, total, least, most, squares)
        elif traits & HOUR_MASK == UNREADABLE:
            self._unreadable += count
        else:
            factor: cython.double = _factor(traits)
            least, most = min(factor * least, factor * most), max(factor * least, factor * most)
            self._add(count, factor * total, least, most, factor * factor * squares)
            self._gross += abs(factor * total)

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
                total: cython.double = number[at + CELL_TOTAL]
                self._add_measured(
                    cell[at + CELL_TRAITS], count, total, least, most, number[at + CELL_SQUARES]
                )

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
        if self._measure.has_of:
            factor: cython.double = _factor(traits)
            total *= factor
            self._gross += abs(total)
            least, most = min(factor * least, factor * most), max(factor * least, factor * most)
        if traits & HOUR_MASK == UNREADABLE and not self._measure.is_distinct:
            self._unreadable += count if kind == NET_IN else -count
        elif agg == COUNT or agg == SUM or agg == AVG:  # noqa: SIM109
            self._count += count if kind == NET_IN else -count
            self._total += total if kind == NET_IN else -total
        else:  # a withdrawal is still here only if its row is in a page, which cannot give it up
            self._least_withdrawn = min(self._least_withdrawn, least) if self._withdrawn else least
            self._most_withdrawn = max(self._most_withdrawn, most) if self._withdrawn else most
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
    @cython.exceptval(check=False)
    def _has_lost_digits(self) -> cython.bint:
        """Numbers too large to add exactly have nearly cancelled, so their rounding shows in the rest."""
        is_total: cython.bint = self._measure.agg == SUM or self._measure.agg == AVG
        return is_total and self._count and self._gross > max(2.0**53, 1000 * abs(self._total))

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
    def _value(self) -> cython.double:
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
