"""One benchmark a file: python -m loadtest.benchmarks.NAME."""
