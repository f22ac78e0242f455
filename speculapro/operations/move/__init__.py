"""Exports a workspace, imports it into another installation, and deletes it."""
