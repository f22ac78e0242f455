from speculapro.features.kernel.distinct cimport Distinct
from speculapro.features.kernel.frames cimport first_row_from, frame
from speculapro.features.kernel.measures cimport Measure, Posting
from speculapro.features.kernel.words cimport doubles, words

cimport cython

@cython.final
cdef class Tally:
    cdef Distinct _distinct
    cdef Measure _measure
    cdef unsigned long long _pattern
    cdef long long _start_s, _end_s, _count, _unreadable
    cdef double _total, _least, _most, _squares, _gross, _least_withdrawn, _most_withdrawn
    cdef double* cell
    cdef Py_ssize_t width
    cdef bint has_adjustments, _withdrawn

    cdef void read(self, Measure measure, list[Posting] postings, bytearray table, list[bytes] pages)
    cdef void _begin(self, Posting posting, list[bytes] pages)
    cdef inline bint _accepts(self, unsigned long long traits) noexcept
    cdef inline void _add(self, long long count, double total, double least, double most, double squares) noexcept
    cdef void _add_rows(self, unsigned long long* table, Py_ssize_t first, Py_ssize_t stop) noexcept
    cdef void _add_plain_rows(self, unsigned long long* table, Py_ssize_t first, Py_ssize_t stop) noexcept
    cdef void _add_measured(
        self, unsigned long long traits, long long count, double total, double least, double most, double squares
    ) noexcept
    cdef void _add_cells(self, bytes page)
    cdef void _adjust_by_rows(self, unsigned long long* table, Py_ssize_t first, Py_ssize_t stop) noexcept
    cdef void _adjust(
        self, unsigned long long traits, long long count, double total, double least, double most
    ) noexcept
    cdef bint _is_in_doubt(self)
    cdef bint _has_lost_digits(self) noexcept
    cdef void _add_parties(self, bytes page)
    cdef double _value(self)
