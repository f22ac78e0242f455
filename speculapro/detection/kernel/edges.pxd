cimport cython

@cython.final
cdef class Edges:
    cdef const int[::1] payer, payee, paid, incoming, received
    cdef const long long[::1] ms
    cdef const double[::1] amount
    cdef const unsigned char[::1] is_hub
    cdef long long within_ms
    cdef double keeps_10000
    cdef readonly set hubs_met

    cdef int first_paid(self, int party, long long from_ms) noexcept
    cdef int after_received(self, int party, long long until_ms) noexcept
    cpdef bint is_enough(self, double passed, double received) noexcept
    cdef bint are_alike(self, int one, int other) noexcept
    cdef bint stops_at(self, int party)
