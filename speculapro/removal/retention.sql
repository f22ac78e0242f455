-- name: note
UPDATE retention_periods SET error = NULL, complete_since = greatest(complete_since, %(cutoff)s), removing = (
    SELECT jsonb_object_agg(key, total) FROM (
        SELECT key, sum(value::bigint) AS total
        FROM (SELECT * FROM jsonb_each(removing) UNION ALL SELECT * FROM jsonb_each(%(removed)s::jsonb)) both_counts
        GROUP BY key
    ) totals
) WHERE workspace_id = %(workspace)s;

-- name: finish
UPDATE retention_periods
SET removed = removing, removing = DEFAULT, error = NULL, finished_at = now(), due_at = now() + %(every)s
WHERE workspace_id = %(workspace)s AND due_at IS NOT NULL RETURNING removed;

-- name: note_failure
UPDATE retention_periods SET error = %(error)s WHERE workspace_id = %(workspace)s;
