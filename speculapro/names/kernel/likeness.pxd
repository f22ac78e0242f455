cimport cython

@cython.final
cdef class Word:
    cdef readonly str text, sound, consonants, known_as, company_form
    cdef readonly double weight, omission
    cdef readonly int size
    cdef readonly bint lacks_vowels, is_minor, is_number, may_be_initials

cpdef tuple likeness(Word asked, Word listed)
cpdef int slips_allowed(int length)
cpdef int end_size(int length)
cdef int _slips(str asked, str listed)

@cython.final
cdef class Spellings:
    cdef list forms
    cdef object letters

cdef int _letters_of(str form)
cdef bint _has_few(int bits, int most) noexcept
