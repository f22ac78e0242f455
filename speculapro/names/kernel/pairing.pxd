from speculapro.names.kernel.likeness cimport Word, likeness

cimport cython

@cython.final
cdef class Listed:
    cdef readonly Word word
    cdef public double weight
    cdef public int entries
    cdef readonly object names
    cdef list links

@cython.final
cdef class Near:
    cdef Listed listed
    cdef double cost
    cdef str how

@cython.final
cdef class Piece:
    cdef readonly Word word
    cdef readonly int start, end
    cdef readonly str how
    cdef list near
    cdef int words
    cdef bint is_barred

@cython.final
cdef class Link:
    cdef readonly Piece piece
    cdef readonly str how
    cdef double cost, rank, shared

@cython.final
cdef class Search:
    cdef list wholes, pieces
    cdef readonly list links, only_asked, only_listed
    cdef readonly bint is_reordered, forms_differ
    cdef readonly double shared, cost, factor

    cpdef bint pair(self, object listed)
    cdef void _choose(self, object listed)
    cdef int _letters_covered(self, Piece piece)
    cdef bint _pair_initials(self, Piece whole, object listed)
    cdef bint _weigh(self, object listed)

cdef double _best_case(int alike, double shared, int asked, int listed, int initials)
cdef bint _are_comparable(int paired, int only_asked, int only_listed)
cpdef double ratio(double shared, double cost)
