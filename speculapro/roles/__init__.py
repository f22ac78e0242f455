"""What the supervisor runs: a package for each row of base/roles.py."""
