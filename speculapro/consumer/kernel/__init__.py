"""The merge of partitions: plain Python that Cython compiles where a C compiler exists."""
