from speculapro.detection.kernel.edges cimport Edges

cimport cython

@cython.final
cdef class Paths:
    cdef Edges edges
    cdef int min_hops, max_hops, max_steps, most_hops, longest_hops, steps_left
    cdef readonly int cut_short
    cdef bint closes
    cdef long long last_ms
    cdef int[::1] path
    cdef unsigned char[::1] is_on_path
    cdef list found, longest

    cdef bint _search(self, int first, int most_hops)
    cdef void _follow(self, int hops)
    cdef object _path_of(self, int hops)
    cdef bint _continues_another(self, object chain)
