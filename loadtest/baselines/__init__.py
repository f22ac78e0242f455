"""The same features on the same records, computed the usual ways."""
