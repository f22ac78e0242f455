from speculapro.features.kernel.rows cimport amount_of, party_of, time_of
from speculapro.features.kernel.words cimport bytes_of, words

cdef bytes packed(bytes rows)
cdef bint unpack_packed(
    unsigned long long* base, Py_ssize_t at, Py_ssize_t stop, Py_ssize_t count, unsigned long long* table, long long from_s
) noexcept
