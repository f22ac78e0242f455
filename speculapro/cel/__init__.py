"""The CEL type checker and compiler."""
