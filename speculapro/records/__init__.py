"""The record: its wire format, limits and normal form."""
