from speculapro.features.kernel.measures cimport Lens, Measure, Visit
from speculapro.features.kernel.profile cimport Profile
from speculapro.features.kernel.rows cimport age_s_at, clock_at, has_turn, length_at, time_of, unpack
from speculapro.features.kernel.tally cimport Tally
from speculapro.features.kernel.turns cimport sort_by_turn
from speculapro.features.kernel.words cimport prefix_of, words

cdef class Journal:
    cdef readonly bytes digest
    cdef readonly Py_ssize_t tail_rows
    cdef public dict pages
    cdef public bint lacks_a_page
    cdef list[bytes] new_rows
    cdef Lens _lens
    cdef list[Visit] _visits
    cdef bytes _base, _tail
    cdef bytearray _index
    cdef Py_ssize_t _base_rows, _listed_pages
    cdef long long _clock_s
    cdef readonly bint has_turns

    cdef void visit(self, Visit visit, bint append)
    cdef void _index_tail(self, bint by_turn)
    cdef Py_ssize_t _foldable_rows(self, set[bytes] unread, unsigned long long lease, object limits)
    cdef Py_ssize_t read(self, Tally tally)
    cdef bint _place(self, Visit visit, Py_ssize_t guess)
    cdef void _place_folded(self, Visit visit)
    cdef bytearray _table(self)
    cdef Profile _stored_profile(self)
    cdef void _read_signals(self, list[Visit] visits)
    cdef bytes _rows_after_fold(self, Py_ssize_t folded, long long clock_s)
    cdef bytes _profile_after_fold(self, Py_ssize_t folded)
