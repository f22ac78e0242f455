from speculapro.features.kernel.adjustments cimport match_adjustments
from speculapro.features.kernel.journal cimport Journal
from speculapro.features.kernel.profile cimport Profile
from speculapro.features.kernel.rows cimport age_s_at, has_turn, time_of
from speculapro.features.kernel.words cimport prefix_of, words
