"""Who may act in a workspace."""
