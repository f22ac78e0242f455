"""What a workspace keeps in PostgreSQL: rules, parties, lists, suppressions and the audit log."""
