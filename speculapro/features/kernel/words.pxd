cdef unsigned long long* words(object data) noexcept
cdef double* doubles(object data) noexcept
cdef unsigned char* octets(object data) noexcept
cdef bytes prefix_of(object data, Py_ssize_t size)
