"""Users' files in, records out: tables, cells and mappings."""
