"""What takes data away, and what keeps it: retention, erasure and holds."""
