from speculapro.features.kernel.frames cimport frame
from speculapro.features.kernel.measures cimport Measure, Posting
from speculapro.features.kernel.posted cimport Posted
from speculapro.features.kernel.rows cimport party_of, time_of
from speculapro.features.kernel.words cimport words

cdef void read_recent(Measure measure, list[Posting] postings, bytearray table, Posted posted)
cdef bytes newest_rows(bytes rows, Py_ssize_t kept)
