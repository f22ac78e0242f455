"""What the supervisor runs. Each role wires the other packages to its input."""
