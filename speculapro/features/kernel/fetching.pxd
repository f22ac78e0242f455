from speculapro.features.kernel.journal cimport Journal
from speculapro.features.kernel.reading cimport read_journal
from speculapro.features.kernel.tally cimport Tally
from speculapro.features.kernel.words cimport words
