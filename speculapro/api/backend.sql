-- name: configure
-- What the API writes is not worth a wait for the disk: Kafka has the record, and Redis its values.
SET synchronous_commit = off;

-- name: key_is_live
SELECT generation FROM api_keys JOIN workspaces ON workspaces.id = workspace_id
WHERE digest = %s AND revoked_at IS NULL;
