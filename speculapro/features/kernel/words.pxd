cdef unsigned long long* words(object data) noexcept
cdef double* doubles(object data) noexcept
cdef unsigned char* octets(object data) noexcept
