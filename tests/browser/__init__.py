"""A package, so that its demo can stop before other tests run."""
