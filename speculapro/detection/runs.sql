-- name: runs
SELECT id, rule_id AS rule, version, shadow, asked_by, started_at, finished_at, seconds, since, until, records,
    findings, hits, cut_short, caution, error
FROM scheduled_runs WHERE workspace_id = %(workspace)s;

-- name: ask
-- It joins a request that stands, and ends the pause after a setback.
UPDATE schedules
SET asked_at = now(), asked_by = %(by)s, asked_since = least(asked_since, %(since)s), setbacks = 0
WHERE workspace_id = %(workspace)s AND rule_id = %(rule)s
RETURNING asked_at;
