-- name: lock
SELECT pg_advisory_xact_lock(hashtextextended('speculapro migrate', 0));

-- name: create_ledger
CREATE TABLE IF NOT EXISTS schema_migrations (
    name text PRIMARY KEY,
    applied_at timestamptz NOT NULL DEFAULT now()
);

-- name: has_ledger
SELECT to_regclass('schema_migrations') IS NOT NULL;

-- name: applied
SELECT name FROM schema_migrations;

-- name: note_applied
INSERT INTO schema_migrations (name) VALUES (%s);

-- name: find_role
SELECT rolname FROM pg_roles WHERE rolname = %s;

-- name: remember_hash_key
INSERT INTO installation (hash_key_digest) VALUES (%s) ON CONFLICT DO NOTHING;

-- name: hash_key
SELECT hash_key_digest FROM installation;
