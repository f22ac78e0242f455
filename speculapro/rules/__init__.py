"""Rule files, their stories and the packs."""
