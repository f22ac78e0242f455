"""The record: its wire format, normal form and identity, and the entities that it names."""
