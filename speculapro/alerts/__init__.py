"""Hits, alerts and cases."""
