from speculapro.features.kernel.measures cimport JournalKind, Posting
from speculapro.features.kernel.profile cimport Profile
from speculapro.features.kernel.rows cimport clock_at, has_turn, length_at, time_of, unpack
from speculapro.features.kernel.turns cimport sort_by_turn
from speculapro.features.kernel.words cimport words

cdef class Journal:
    cdef readonly bytes digest
    cdef readonly Py_ssize_t tail_rows
    cdef readonly bint has_turns
    cdef public dict pages
    cdef public bint lacks_a_page
    cdef list[bytes] new_rows
    cdef list adjusted_s
    cdef JournalKind kind
    cdef list[Posting] postings
    cdef bytes base, tail
    cdef bytearray index
    cdef Py_ssize_t base_rows, pages_at, profile_at
    cdef long long clock_s

    cdef void post(self, Posting posting, bint append)
    cdef void index_tail(self, bint by_turn)
    cdef bytearray table(self)
    cdef Profile stored_profile(self)
    cdef void add_to_profile(self, Profile profile, Py_ssize_t first, Py_ssize_t stop)
    cdef bytes marker_at(self, Py_ssize_t at)
