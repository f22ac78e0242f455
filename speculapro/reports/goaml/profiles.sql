-- name: read
SELECT profile, schema, set_at, set_by FROM report_profiles WHERE workspace_id = %(workspace)s;

-- name: store
INSERT INTO report_profiles (workspace_id, profile, schema, set_by)
VALUES (%(workspace)s, %(profile)s, %(schema)b, %(by)s)
ON CONFLICT (workspace_id) DO UPDATE
SET profile = excluded.profile, schema = excluded.schema, set_at = now(), set_by = excluded.set_by;
