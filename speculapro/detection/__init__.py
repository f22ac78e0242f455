"""Scheduled rules: searching stored payments for patterns, and with SQL."""
