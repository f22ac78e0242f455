from speculapro.features.kernel.measures cimport JournalKind, Posting
from speculapro.features.kernel.packing cimport unpack_packed
from speculapro.features.kernel.posted cimport Posted
from speculapro.features.kernel.profile cimport Profile
from speculapro.features.kernel.rows cimport time_of, unpack, unpack_tail
from speculapro.features.kernel.turns cimport sort_by_turn
from speculapro.features.kernel.words cimport words

cimport cython

@cython.final
cdef class Journal:
    cdef readonly bytes digest
    cdef readonly Py_ssize_t tail_rows
    cdef readonly bint has_turns
    cdef public dict pages
    cdef public bint lacks_a_page
    cdef object cached
    cdef bint is_ours
    cdef list adjusted_s
    cdef JournalKind kind
    cdef Posted posted
    cdef Py_ssize_t first, last, posted_rows, new_words
    cdef bytes base, tail
    cdef bytearray index
    cdef Py_ssize_t base_rows, packed_words, pages_at, profile_at
    cdef long long clock_s

    cdef void post(self, bint append) noexcept
    cpdef bytes after_appending(self, bytes tail)
    cpdef bint load(self, bytes base, bytes tail)
    cdef void unload(self)
    cdef void index_tail(self, bint by_turn)
    cdef bytearray table(self, long long from_s)
    cdef Profile stored_profile(self)
    cdef void add_to_profile(self, Profile profile, Py_ssize_t first, Py_ssize_t stop)
    cdef bytes marker_at(self, Py_ssize_t at)
