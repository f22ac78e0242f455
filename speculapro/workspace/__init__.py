"""What a workspace keeps in PostgreSQL: its rules, parties, reference data, records and audit log."""
