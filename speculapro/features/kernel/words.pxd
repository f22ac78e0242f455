cdef unsigned long long* words(object data)
cdef double* doubles(object data)
cdef unsigned char* octets(object data)
