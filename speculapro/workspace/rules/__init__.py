"""A rule's life in a workspace: versions, approval and deployment."""
