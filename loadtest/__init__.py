"""The load test and the benchmarks. See docs/how-to/loadtest.md."""
