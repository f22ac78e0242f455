from speculapro.features.kernel.journal cimport Journal
from speculapro.features.kernel.words cimport doubles, words

cdef unsigned long long amount_mark(unsigned long long amount) noexcept
cdef bint goes_ahead(unsigned long long* rows, Py_ssize_t at) noexcept
cdef list match_adjustments(Journal journal, bytearray table)
cdef void blank(bytearray table, Py_ssize_t number)
