-- name: allow
SELECT set_config('speculapro.removing', 'on', false);

-- name: lock
-- Nothing that refers to the workspace can be added from here on.
SELECT generation FROM workspaces WHERE id = %s FOR UPDATE;

-- name: lock_holds
LOCK TABLE holds IN SHARE MODE;

-- name: holds
SELECT count(*) FROM holds WHERE workspace_id = %s AND released_at IS NULL;

-- name: delete_all
DELETE FROM {table} WHERE {key} = %s;

-- name: pass_over_read
-- What one role has read for this workspace, the other must not give to the next one of its name.
INSERT INTO passed_over AS stored
SELECT %s, topic_id, partition, max(next_offset) FROM progress WHERE next_offset > 0 GROUP BY topic_id, partition
ON CONFLICT (name, topic_id, partition) DO UPDATE SET next_offset = greatest(stored.next_offset, excluded.next_offset);

-- name: unexported
-- Also those that had been received by then, and were not yet stored.
SELECT count(*) FROM {versions}, (
    SELECT at, (after ->> 'transaction')::bigint AS transaction FROM audit_log
    WHERE workspace_id = %(workspace)s AND action = 'workspace.export' ORDER BY id DESC LIMIT 1
) export WHERE workspace_id = %(workspace)s AND (received_at > at OR stored_by > transaction);

-- name: addresses
-- Read once: several tables have no index that starts with the workspace.
SELECT tableoid::text, ctid::text FROM {table} WHERE {key} = %s;

-- name: by_address
-- Stale statistics would have each step read all of the workspace's rows.
SET LOCAL enable_indexscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_seqscan = off;

-- name: delete_some
DELETE FROM {table} WHERE ctid = ANY(%s::tid[]) AND tableoid = %s::oid AND {key} = %s;
