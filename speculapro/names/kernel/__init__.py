"""The comparing of words and names: plain Python that Cython compiles where a C compiler exists."""
