from speculapro.features.kernel.measures cimport Posting
from speculapro.features.kernel.words cimport copy_words, words

cdef class Posted:
    cdef list[Posting] postings
    cdef list listed
    cdef Py_ssize_t end, width
    cdef bytearray _buffer, _cells
    cdef unsigned long long* word

    cdef bytearray cells(self)
    cdef Py_ssize_t next_row_at(self)
    cdef Py_ssize_t keep(self, Py_ssize_t last, bint is_new) noexcept
    cdef Py_ssize_t copy_new_rows(self, Py_ssize_t at, unsigned long long* target, Py_ssize_t to) noexcept
    cdef Py_ssize_t copy_new_markers(self, Py_ssize_t at, unsigned long long* target, Py_ssize_t to) noexcept
