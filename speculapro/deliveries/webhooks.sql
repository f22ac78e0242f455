-- name: list
SELECT id, url, style, events, waiting, given_up, delivered, delivered_at, failing_since, last_error, created_at,
    created_by,
    CASE WHEN is_disabled THEN 'disabled' WHEN last_error IS NOT NULL THEN 'failing' ELSE 'working' END AS status
FROM webhooks w, LATERAL (
    SELECT count(due_at) AS waiting, count(*) - count(due_at) AS given_up FROM deliveries
    WHERE (workspace_id, webhook_id) = (w.workspace_id, w.id)
) undelivered
WHERE workspace_id = %(workspace)s ORDER BY created_at, id;

-- name: deliveries
SELECT webhook_id, d.position, type, (data ->> 'id')::uuid AS about, at AS timestamp, attempts, error,
    due_at AS next_attempt_at, CASE WHEN due_at IS NULL THEN 'given_up' ELSE 'waiting' END AS status
FROM deliveries d, LATERAL (
    SELECT at, type, data FROM feed WHERE (workspace_id, position) = (d.workspace_id, d.position) LIMIT 1
) event
WHERE workspace_id = %(workspace)s;

-- name: add
INSERT INTO webhooks (workspace_id, id, url, style, events, secret, created_by, position)
SELECT %(workspace)s, %(id)s, %(url)s, %(style)s, %(events)s, %(secret)s, %(by)s, coalesce(max(position), 0)
FROM feed WHERE workspace_id = %(workspace)s AND position IS NOT NULL;

-- name: remove
DELETE FROM webhooks WHERE workspace_id = %(workspace)s AND id = %(id)s;

-- name: secret
SELECT secret FROM webhooks WHERE workspace_id = %(workspace)s AND id = %(id)s;

-- name: wake
UPDATE webhooks
SET is_disabled = false, paused_until = DEFAULT, failures = 0, failing_since = NULL,
    starts_at = least(starts_at, %(since)s::timestamptz),
    position = least(position, (
        SELECT min(position) - 1 FROM feed
        WHERE %(since)s::timestamptz IS NOT NULL AND workspace_id = %(workspace)s AND at >= %(since)s
    ))
WHERE workspace_id = %(workspace)s AND id = %(id)s;

-- name: retry
UPDATE deliveries SET due_at = now(), queued_at = now(), attempts = 0
WHERE workspace_id = %(workspace)s AND webhook_id = %(id)s;

-- name: backlogs
SELECT name AS workspace, coalesce(extract(epoch FROM now() - min(oldest)), 0)::float8 AS age_s,
    sum(given_up)::bigint AS given_up, count(*) FILTER (WHERE is_disabled) AS disabled
FROM webhooks w JOIN workspaces ON workspaces.id = workspace_id, LATERAL (
    SELECT min(queued_at) FILTER (WHERE due_at IS NOT NULL) AS oldest, count(*) - count(due_at) AS given_up
    FROM deliveries WHERE (workspace_id, webhook_id) = (w.workspace_id, w.id)
) undelivered
WHERE workspace_id = coalesce(%(id)s, workspace_id) GROUP BY name ORDER BY name;
