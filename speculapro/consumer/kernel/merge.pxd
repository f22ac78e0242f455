from speculapro.consumer.kernel.turns cimport Heap, Turn
