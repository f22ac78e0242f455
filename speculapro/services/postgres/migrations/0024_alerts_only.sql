-- True if the suppression leaves its hits their say in real-time decisions.
ALTER TABLE suppressions ADD COLUMN alerts_only boolean NOT NULL DEFAULT false;
GRANT INSERT (alerts_only) ON suppressions TO speculapro_app, speculapro_system;
