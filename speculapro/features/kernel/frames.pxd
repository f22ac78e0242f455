from speculapro.features.kernel.measures cimport Measure, Posting

cdef void frame(Measure measure, Posting posting)
cdef Py_ssize_t first_row_from(unsigned long long* table, Py_ssize_t stop, long long start_s) noexcept
