from libc.math cimport asin, cos, sin, sqrt
from speculapro.features.kernel.rows cimport length_before_turn, party_hash, party_of
from speculapro.features.kernel.words cimport doubles, words

cdef bytes payment_inputs(object record, unsigned long long device)
cdef bytes profile_inputs(object record, unsigned long long device, bint sets_profile)

cdef class Profile:
    cdef bytearray _state
    cdef dict _events

    cdef bytes dump(self)
    cdef void enter(self, long long clock_s)
    cdef void note(self, bytes rows, Py_ssize_t at)
    cdef object signals(self, bytes row, bint already_noted)
    cdef object _hours_since_events(self, long long time_ms)
    cdef Py_ssize_t _find(self, unsigned long long key) noexcept
    cdef void _see(self, unsigned long long sort, unsigned long long digest, unsigned long long time_ms)
    cdef double _hours_known(
        self, unsigned long long sort, unsigned long long digest, long long time_ms, bint already_noted
    ) noexcept
    cdef void _move(self, long long time_ms, double latitude, double longitude)
    cdef void _travel(self, object signals, long long time_ms, double latitude, double longitude, bint again)
