-- name: count_attempt
UPDATE erasures SET attempts = attempts + %(step)s WHERE workspace_id = %(workspace)s AND id = %(id)s AND status = 'waiting';

-- name: take
SELECT customer, reason, asked_by AS name, asker_is_verified AS is_verified FROM erasures
WHERE workspace_id = %(workspace)s AND id = %(id)s AND status = 'waiting' FOR UPDATE;

-- name: refuse
UPDATE erasures SET status = 'refused', finished_at = now(), error = %(error)s || CASE WHEN attempts > 1
    THEN '. An earlier attempt was cut short, perhaps after dropping their tallies: run `speculapro rebuild`' ELSE '' END
WHERE workspace_id = %(workspace)s AND id = %(id)s AND status = 'waiting';

-- name: note_failure
UPDATE erasures SET error = %(error)s WHERE workspace_id = %(workspace)s AND id = %(id)s AND status = 'waiting';

-- name: finish
UPDATE erasures
SET status = 'done', finished_at = clock_timestamp(), error = NULL, removed = %(removed)s::json,
    changed = %(changed)s::json, remains = %(remains)s
WHERE workspace_id = %(workspace)s AND id = %(id)s;

-- name: progress
-- On the topic in use. A role that has never run is not waited for.
WITH current AS (
    SELECT * FROM progress WHERE topic_id = (SELECT topic_id FROM progress ORDER BY newest_ms DESC LIMIT 1)
)
SELECT partition, max(next_offset) AS ahead,
    CASE WHEN count(*) = (SELECT count(DISTINCT role) FROM current) THEN min(next_offset) ELSE 0 END AS behind
FROM current GROUP BY partition;

-- name: exclude_rebuild
SELECT WHERE pg_try_advisory_xact_lock(hashtextextended('rebuild ' || %(workspace)s::uuid, 0));

-- name: hold_schedules
-- Workers pass over those that are locked.
SELECT lease_until > clock_timestamp() AS is_running FROM schedules WHERE workspace_id = %(workspace)s FOR UPDATE;

-- name: backtests
SELECT FROM backtests WHERE workspace_id = %(workspace)s AND status = 'running' AND alive_until > clock_timestamp();

-- name: deferred
SELECT work FROM deferred WHERE workspace_id = %(workspace)s AND {};

-- name: own
SELECT {columns} FROM {versions} WHERE workspace_id = %(workspace)s AND customer = %(customer)s;

-- name: packed_attachments
SELECT FROM attachments WHERE workspace_id = %(workspace)s
    AND (substring(content FOR 4) = '%%PDF' OR position('\x00'::bytea IN substring(content FOR 1024)) > 0);

-- name: advance
UPDATE workspaces SET parties_revision = parties_revision + 1, setup_revision = setup_revision + 1
WHERE id = %(workspace)s;
