"""The arithmetic of the feature store: plain Python that Cython compiles where a C compiler exists."""
