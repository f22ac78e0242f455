"""From records to hits, for the stream, the API and backtests alike. Start at pipeline.py."""
