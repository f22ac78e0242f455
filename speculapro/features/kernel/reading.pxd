from speculapro.features.kernel.adjustments cimport blank, goes_ahead, match_adjustments
from speculapro.features.kernel.journal cimport Journal
from speculapro.features.kernel.measures cimport Measure, Posting
from speculapro.features.kernel.profile cimport Profile
from speculapro.features.kernel.tally cimport Tally
from speculapro.features.kernel.words cimport words
