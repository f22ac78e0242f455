"""Runs rules on records, for the stream, backtests and the API alike."""
