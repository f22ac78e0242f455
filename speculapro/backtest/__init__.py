"""Runs rules on past records, away from live data."""
