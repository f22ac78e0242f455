-- name: configure
-- A placeholder is not worth a wait for the disk, since the stream would write it again.
-- Plans are made once, and one made while a table was empty must not scan it for ever.
SET synchronous_commit = off; SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off;

-- name: key_is_live
SELECT generation FROM api_keys JOIN workspaces ON workspaces.id = workspace_id
WHERE digest = %s AND revoked_at IS NULL;
