from speculapro.features.kernel.rows cimport arrived_at, goes_before, has_turn
from speculapro.features.kernel.words cimport words

cdef void sort_by_turn(unsigned long long* tail, unsigned long long* index, Py_ssize_t count)
