"""Proposes parameters that hold rules to a budget of alerts."""
