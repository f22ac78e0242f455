from speculapro.features.kernel.rows cimport age_s_at, clock_at
from speculapro.features.kernel.words cimport words

cdef void sort_by_turn(unsigned long long* tail, unsigned long long* index, Py_ssize_t count)
