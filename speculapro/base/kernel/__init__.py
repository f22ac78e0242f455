"""Compiled where there is a C compiler."""
