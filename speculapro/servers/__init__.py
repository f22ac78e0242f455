"""Real local servers, started and stopped by process ID."""
