cimport cython

@cython.final
cdef class Turn:
    cdef readonly object message
    cdef readonly Py_ssize_t partition
    cdef readonly str timeline
    cdef readonly long long place_ms, arrived_ms
    cdef public long long due_ms
    cdef public bint is_live
    cdef Turn follower
    cdef bint is_taken

@cython.final
cdef class _Entry:
    cdef Turn turn
    cdef long long time_ms, number

    cdef bint goes_before(self, _Entry other) noexcept

@cython.final
cdef class Heap:
    cdef list _entries
    cdef long long _pushed

    cdef void push(self, long long time_ms, Turn turn)
    cdef Turn first(self)
    cdef void _drop_first(self)
