from speculapro.features.kernel.words cimport doubles
