-- name: track
-- A new version is due at once, and takes over whatever its forerunner had still to make up, or failed at.
WITH deployed AS (
    SELECT each ->> 0 AS rule_id, (each ->> 1)::boolean AS shadow, (each ->> 2)::integer AS version
    FROM json_array_elements(%(deployed)s::json) each
), gone AS (
    DELETE FROM schedules
    WHERE workspace_id = %(workspace)s AND (rule_id, shadow) NOT IN (SELECT rule_id, shadow FROM deployed)
)
INSERT INTO schedules (workspace_id, rule_id, shadow, version)
SELECT %(workspace)s, * FROM deployed
ON CONFLICT (workspace_id, rule_id, shadow) DO UPDATE
SET version = excluded.version, due_at = now(), setbacks = 0, lease = NULL, lease_until = DEFAULT,
    covered_until = least(schedules.covered_until, schedules.missed_since), last_finished_at = NULL
WHERE schedules.version <> excluded.version;

-- name: standings
SELECT workspaces.name AS workspace, s.rule_id AS rule, s.shadow, next_at AS due_at,
    greatest(0, extract(epoch FROM now() - next_at))::float8 AS overdue_s, asked_at IS NOT NULL AS is_asked,
    lease_until >= now() AS is_held, setbacks > 0 AS is_put_off,
    EXISTS (SELECT FROM worker_reports WHERE role = 'worker' AND seen_at > now() - interval '15 seconds') AS has_worker,
    missed_since, finished_at, seconds, coalesce(cut_short, '{}') AS cut_short, caution, error
FROM schedules s
JOIN workspaces ON id = workspace_id
CROSS JOIN LATERAL (SELECT least(due_at, CASE WHEN setbacks = 0 THEN asked_at END) AS next_at) wanted
LEFT JOIN LATERAL (
    SELECT * FROM scheduled_runs
    WHERE (workspace_id, rule_id, finished_at, shadow) = (s.workspace_id, s.rule_id, last_finished_at, s.shadow) LIMIT 1
) last_run ON true
WHERE s.workspace_id = coalesce(%(workspace)s, s.workspace_id) AND s.rule_id = coalesce(%(rule)s, s.rule_id)
ORDER BY workspaces.name, s.rule_id, s.shadow;
