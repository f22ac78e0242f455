"""Compares the names of people and organisations. No I/O."""
