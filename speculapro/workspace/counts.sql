-- name: take_turn
SELECT pg_advisory_xact_lock(hashtextextended('counts ' || %(workspace)s::uuid, 0));

-- name: catch_up
WITH noted AS (DELETE FROM count_changes WHERE workspace_id = %(workspace)s RETURNING *)
INSERT INTO counts AS stored
SELECT workspace_id, name, at, key, sum(amount) FROM noted GROUP BY workspace_id, name, at, key
ON CONFLICT (workspace_id, name, at, key) DO UPDATE SET amount = stored.amount + excluded.amount;

-- name: read
SELECT key, at, amount FROM counts
WHERE workspace_id = %(workspace)s AND name = %(name)s AND amount <> 0
  AND at >= coalesce(%(since)s::timestamptz, '-infinity')
ORDER BY at, key;
