"""Clients of PostgreSQL, Kafka and Redis."""
