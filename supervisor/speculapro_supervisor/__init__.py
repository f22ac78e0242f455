"""Forks the workers of one role and keeps them running."""
