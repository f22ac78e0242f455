"""The API role."""
