from speculapro.features.kernel.words cimport octets, words

cimport cython

@cython.final
cdef class Distinct:
    cdef bytearray _slots, _registers, _histogram
    cdef unsigned long long* _slot
    cdef unsigned char* _register
    cdef unsigned long long* _with_rank
    cdef unsigned long long _round
    cdef Py_ssize_t _size
    cdef bint _sketching, _histogram_is_stale

    cdef void clear(self)
    cdef void add(self, unsigned long long party) noexcept
    cdef void merge(self, bytes page, Py_ssize_t offset)
    cdef long long count(self)
    cdef void _start_sketching(self) noexcept
    cdef void _raise_register(self, unsigned long long party) noexcept
    cdef double _estimate(self)
