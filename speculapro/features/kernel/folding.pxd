from speculapro.features.kernel.adjustments cimport match_adjustments
from speculapro.features.kernel.journal cimport Journal
from speculapro.features.kernel.packing cimport packed
from speculapro.features.kernel.profile cimport Profile
from speculapro.features.kernel.recent cimport newest_rows
from speculapro.features.kernel.rows cimport age_s_at, has_turn, lease_at, write_row
from speculapro.features.kernel.words cimport bytes_of, words
