"""The searches for patterns: plain Python that Cython compiles where a C compiler exists."""
