from speculapro.features.kernel.adjustments cimport amount_mark
from speculapro.features.kernel.journal cimport Journal
from speculapro.features.kernel.measures cimport JournalKind, Posting
from speculapro.features.kernel.profile cimport profile_inputs
from speculapro.features.kernel.rows cimport party_hash, tail_row
from speculapro.features.kernel.words cimport octets, prefix_of, words
