-- name: is_free
lease_until < now() AND (due_at <= now() OR (asked_at IS NOT NULL AND setbacks = 0))
    AND workspace_id = coalesce(%(workspace)s, workspace_id) AND rule_id = coalesce(%(rule)s, rule_id)

-- name: claim
-- The rules that are due in the workspace that has waited longest. After a setback a rule goes alone, so that one
-- which ends its process does not keep taking the others with it.
WITH longest AS MATERIALIZED (
    SELECT workspace_id AS its_workspace, rule_id AS its_rule, setbacks AS its_setbacks FROM schedules
    WHERE {is_free} ORDER BY least(due_at, CASE WHEN setbacks = 0 THEN asked_at END) LIMIT 1
    FOR UPDATE SKIP LOCKED
), chosen AS MATERIALIZED (
    SELECT workspace_id, rule_id, shadow FROM schedules, longest
    WHERE {is_free} AND workspace_id = its_workspace AND (rule_id = its_rule OR setbacks + its_setbacks = 0)
    FOR UPDATE OF schedules SKIP LOCKED
)
UPDATE schedules
SET lease = %(lease)s, lease_until = now() + %(life)s
FROM chosen JOIN workspaces ON id = workspace_id
WHERE (schedules.workspace_id, schedules.rule_id, schedules.shadow) = (chosen.workspace_id, chosen.rule_id, chosen.shadow)
RETURNING workspaces.name AS workspace, schedules.workspace_id, schedules.rule_id AS rule, schedules.shadow, version,
    covered_until, horizon, is_catching_up, missed_since, asked_at, asked_by, asked_since, now() AS at;

-- name: renew
-- A row that is locked is being finished.
UPDATE schedules SET lease_until = now() + %(life)s
WHERE (workspace_id, rule_id, shadow) IN (
    SELECT workspace_id, rule_id, shadow FROM schedules WHERE lease = %(lease)s FOR UPDATE SKIP LOCKED
);

-- name: release
UPDATE schedules SET lease = NULL, lease_until = DEFAULT WHERE lease = %(lease)s;

-- name: hold
SELECT FROM schedules
WHERE (workspace_id, rule_id, shadow, lease) = (%(workspace)s, %(rule)s, %(shadow)s, %(lease)s) FOR UPDATE;

-- name: advance
-- A request that came during the run stands.
UPDATE schedules
SET due_at = %(due_at)s, covered_until = %(until)s, horizon = coalesce(%(horizon)s, horizon), setbacks = 0,
    is_catching_up = NOT %(is_current)s, missed_since = %(missed_since)s, lease = NULL, lease_until = DEFAULT,
    asked_since = CASE WHEN asked_at IS DISTINCT FROM %(asked_at)s THEN asked_since END,
    asked_by = CASE WHEN asked_at IS DISTINCT FROM %(asked_at)s OR NOT %(is_current)s THEN asked_by END,
    asked_at = CASE WHEN asked_at IS DISTINCT FROM %(asked_at)s OR NOT %(is_current)s THEN asked_at END
WHERE (workspace_id, rule_id, shadow) = (%(workspace)s, %(rule)s, %(shadow)s);

-- name: put_off
UPDATE schedules
SET due_at = now() + make_interval(secs => least(2 ^ least(setbacks, 10), 900)), setbacks = setbacks + 1,
    lease = NULL, lease_until = DEFAULT
WHERE (workspace_id, rule_id, shadow) = (%(workspace)s, %(rule)s, %(shadow)s);

-- name: add_run
WITH added AS (
    INSERT INTO scheduled_runs (
        workspace_id, id, rule_id, version, shadow, asked_by, started_at, seconds, since, until, records, findings,
        hits, cut_short, caution, error
    ) VALUES (
        %(workspace)s, %(id)s, %(rule)s, %(version)s, %(shadow)s, %(asked_by)s, %(started_at)s, %(seconds)s, %(since)s,
        %(until)s, %(records)s, %(findings)s, %(hits)s, %(cut_short)s, %(caution)s, %(error)s
    )
    RETURNING finished_at
)
UPDATE schedules SET last_finished_at = finished_at FROM added
WHERE (workspace_id, rule_id, shadow) = (%(workspace)s, %(rule)s, %(shadow)s)
RETURNING finished_at;
