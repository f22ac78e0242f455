"""The load test and the benchmarks. See docs/loadtest.md."""
