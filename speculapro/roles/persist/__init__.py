"""The persist role."""
