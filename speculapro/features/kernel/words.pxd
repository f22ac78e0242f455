# As words.py. They are inline, since a call into another module would cost more than they do.
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_CheckExact
from libc.string cimport memmove

cdef inline unsigned char* octets(object data) noexcept:
    return <unsigned char*>(PyBytes_AS_STRING(data) if PyBytes_CheckExact(data) else <char*>data)

cdef inline unsigned long long* words(object data) noexcept:
    return <unsigned long long*>octets(data)

cdef inline double* doubles(object data) noexcept:
    return <double*>octets(data)

cdef inline void copy_words(
    unsigned long long* source, Py_ssize_t at, unsigned long long* target, Py_ssize_t to, Py_ssize_t count
) noexcept:
    memmove(target + to, source + at, 8 * count)

cdef inline bytes bytes_of(unsigned long long* word, Py_ssize_t start, Py_ssize_t stop):
    return (<char*>word)[8 * start : 8 * stop]
