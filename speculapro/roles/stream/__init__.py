"""The stream role."""
