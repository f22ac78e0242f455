from speculapro.features.kernel.rows cimport amount_of, party_of, time_of
from speculapro.features.kernel.words cimport words
