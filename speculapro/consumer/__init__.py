"""Reads the topic in batches, each done exactly once. A role supplies the job. Start at loop.py."""
