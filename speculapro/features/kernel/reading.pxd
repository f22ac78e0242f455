from speculapro.features.kernel.adjustments cimport blank, goes_ahead, match_adjustments
from speculapro.features.kernel.journal cimport Journal
from speculapro.features.kernel.measures cimport Measure, Posting
from speculapro.features.kernel.profile cimport Profile
from speculapro.features.kernel.recent cimport read_recent
from speculapro.features.kernel.rows cimport unpack
from speculapro.features.kernel.tally cimport Tally
from speculapro.features.kernel.words cimport doubles, words

cdef Py_ssize_t read_journal(Journal journal, Tally tally)
