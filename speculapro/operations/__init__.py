"""An operator's use cases: migrate, doctor, status, ingest, rebuild, explain and dead letters."""
