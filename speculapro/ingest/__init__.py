"""Reads users' files and publishes their records."""
