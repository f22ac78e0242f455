from speculapro.detection.kernel.edges cimport Edges

cimport cython

@cython.final
cdef class Fans:
    cdef Edges edges
    cdef long long since_ms, max_steps, steps_left
    cdef readonly int cut_short
    cdef int[::1] as_payer, as_payee
    cdef dict legs

    cdef int _count_payer(self, int party, int change) noexcept
    cdef int _count_payee(self, int party, int change) noexcept
    cdef void _walk(self, int party, int task, int least)
    cdef object _gatherings(self, object legs, int min_middle)
    cdef object _passed_on(self, object sent, object passed, long long until_ms)
