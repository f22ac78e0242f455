"""The condition language: parsed by celpy, type-checked, and compiled to Python functions."""
