cdef class Measure:
    cdef Py_ssize_t column, agg, page_slot, calendar, limit
    cdef long long window_s, width_s, kept_s, skipped_buckets
    cdef unsigned long long flows, mask, pattern
    cdef bytes types, channels
    cdef bint is_distinct, is_plain, has_lists, same_hour, exclude_current, is_net, has_where, has_of
    cdef double scale

cdef class JournalKind:
    cdef readonly str entity
    cdef object reference, name_of, content
    cdef list distinct_of
    cdef bint keeps_hours
    cdef readonly bytes salt
    cdef readonly object matches
    cdef readonly bint keeps_profile
    cdef bint keeps_newest
    cdef list measures, reach_s
    cdef long long farthest_s

cdef class Posting:
    cdef bytes signals_row
    cdef object reading, local
    cdef long long time_s, clock_s, hour, start_s, end_s
    cdef Py_ssize_t number, before, through
    cdef bint is_update, is_inexact, is_pending
