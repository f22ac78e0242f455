cdef unsigned long long* words(object data) noexcept
cdef double* doubles(object data) noexcept
cdef unsigned char* octets(object data) noexcept
cdef void copy_words(
    unsigned long long* source, Py_ssize_t at, unsigned long long* target, Py_ssize_t to, Py_ssize_t count
) noexcept
cdef bytes bytes_of(unsigned long long* word, Py_ssize_t start, Py_ssize_t stop)
