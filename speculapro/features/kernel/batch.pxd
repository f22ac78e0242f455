from speculapro.features.kernel.adjustments cimport amount_mark
from speculapro.features.kernel.journal cimport Journal
from speculapro.features.kernel.measures cimport JournalKind, Measure, Posting
from speculapro.features.kernel.posted cimport Posted
from speculapro.features.kernel.profile cimport payment_inputs, profile_inputs
from speculapro.features.kernel.rows cimport party_hash, write_tail_row
from speculapro.features.kernel.words cimport bytes_of, copy_words, octets, words
