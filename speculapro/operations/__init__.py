"""Status, doctor and rebuild."""
