"""The feature store: running tallies and customer profiles in Redis."""
