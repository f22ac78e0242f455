from speculapro.features.kernel.words cimport copy_words, words

cdef unsigned long long party_hash(bytes digest)
cdef void write_row(
    unsigned long long* rows,
    Py_ssize_t at,
    unsigned long long traits,
    unsigned long long time_s,
    unsigned long long party,
    unsigned long long amount,
) noexcept
cdef Py_ssize_t write_tail_row(
    unsigned long long* tail,
    Py_ssize_t at,
    unsigned long long marker,
    unsigned long long lease,
    unsigned long long clock_s,
    unsigned long long traits,
    unsigned long long time_s,
    unsigned long long party,
    unsigned long long amount,
    bytes inputs,
    bytes turn,
)
cdef bint has_turn(unsigned long long* tail, Py_ssize_t at) noexcept
cdef Py_ssize_t length_before_turn(unsigned long long* tail, Py_ssize_t at) noexcept
cdef long long clock_at(unsigned long long* tail, Py_ssize_t at) noexcept
cdef long long lease_at(unsigned long long* tail, Py_ssize_t at) noexcept
cdef long long age_s_at(unsigned long long* tail, Py_ssize_t at, unsigned long long lease) noexcept
cdef long long time_of(unsigned long long* rows, Py_ssize_t at) noexcept
cdef unsigned long long party_of(unsigned long long* rows, Py_ssize_t at) noexcept
cdef long long amount_of(unsigned long long* rows, Py_ssize_t at) noexcept
cdef void unpack(
    unsigned long long* rows, Py_ssize_t at, unsigned long long* table, Py_ssize_t first, Py_ssize_t stop
) noexcept
cdef void unpack_tail(
    unsigned long long* tail, unsigned long long* index, Py_ssize_t count, unsigned long long* table, Py_ssize_t first
) noexcept
