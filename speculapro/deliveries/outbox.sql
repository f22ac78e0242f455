-- name: add_topic
INSERT INTO webhooks (workspace_id, id, url, style, events, secret, created_by, starts_at, position)
SELECT id, id, %(url)s, 'kafka', '{}', '', 'system', 'epoch', 0 FROM workspaces
WHERE NOT EXISTS (SELECT FROM webhooks WHERE (workspace_id, id, url) = (workspaces.id, workspaces.id, %(url)s))
ORDER BY id
ON CONFLICT (workspace_id, id) DO UPDATE SET url = excluded.url;

-- name: with_new_events
SELECT workspace_id FROM (
    SELECT workspace_id, min(position) AS position FROM webhooks
    WHERE NOT is_disabled AND (style <> 'kafka' OR %(kafka)s) GROUP BY workspace_id
) own
WHERE position < (SELECT max(position) FROM feed WHERE workspace_id = own.workspace_id AND position IS NOT NULL)
    OR (SELECT min(id) FROM feed WHERE workspace_id = own.workspace_id AND position IS NULL) IS NOT NULL;

-- name: queue
WITH receivers AS MATERIALIZED (
    SELECT id, events, starts_at, position AS after, least(
        position + %(most)s,
        (SELECT coalesce(max(position), 0) FROM feed WHERE workspace_id = %(workspace)s AND position IS NOT NULL)
    ) AS up_to
    FROM webhooks WHERE workspace_id = %(workspace)s AND NOT is_disabled AND (style <> 'kafka' OR %(kafka)s)
    ORDER BY id FOR NO KEY UPDATE
), queued AS (
    INSERT INTO deliveries (workspace_id, webhook_id, position, about)
    SELECT %(workspace)s, receivers.id, position, (data ->> 'id')::uuid FROM receivers, LATERAL (
        SELECT position, at, type, data FROM feed
        WHERE workspace_id = %(workspace)s AND position > after AND position <= up_to OFFSET 0
    ) event
    WHERE at >= starts_at AND (events = '{}' OR type = ANY(events))
    ON CONFLICT DO NOTHING
)
UPDATE webhooks SET position = up_to FROM receivers
WHERE workspace_id = %(workspace)s AND webhooks.id = receivers.id AND up_to > after;

-- name: claim
WITH chosen AS MATERIALIZED (
    SELECT workspace_id, id FROM webhooks w
    WHERE lease_until < now() AND paused_until <= now() AND NOT is_disabled AND (style <> 'kafka' OR %(kafka)s)
        AND (
            SELECT true FROM deliveries WHERE (workspace_id, webhook_id) = (w.workspace_id, w.id) AND due_at <= now()
            ORDER BY position LIMIT 1
        )
    ORDER BY lease_until LIMIT %(most)s FOR NO KEY UPDATE SKIP LOCKED
)
UPDATE webhooks w SET lease = %(lease)s, lease_until = now() + %(life)s
FROM chosen JOIN workspaces ON workspaces.id = chosen.workspace_id
WHERE (w.workspace_id, w.id) = (chosen.workspace_id, chosen.id)
RETURNING lease, name AS workspace, w.workspace_id, w.id, url, style, secret;

-- name: renew
UPDATE webhooks SET lease_until = now() + %(life)s WHERE (workspace_id, id) IN (
    SELECT workspace_id, id FROM webhooks
    WHERE (id, lease) IN (SELECT (each ->> 0)::uuid, (each ->> 1)::uuid FROM json_array_elements(%(held)s::json) each)
    FOR NO KEY UPDATE SKIP LOCKED
);

-- name: due
-- An event waits behind an earlier one of its alert or case that is still being tried.
SELECT waiting.position, at, type, data FROM (
    SELECT position FROM deliveries d
    WHERE workspace_id = %(workspace)s AND webhook_id = %(id)s AND due_at <= now()
        AND NOT EXISTS (
            SELECT FROM deliveries
            WHERE (webhook_id, about) = (d.webhook_id, d.about) AND attempts > 0 AND due_at > now()
                AND position < d.position OFFSET 0
        )
        AND EXISTS (SELECT FROM webhooks WHERE (workspace_id, id, lease) = (%(workspace)s, %(id)s, %(lease)s))
    ORDER BY position LIMIT %(most)s
) waiting, LATERAL (
    SELECT at, type, data FROM feed WHERE workspace_id = %(workspace)s AND position = waiting.position LIMIT 1
) event
ORDER BY position;

-- name: note_round
-- A receiver that takes nothing is left alone for longer each time, however many events wait for it.
UPDATE webhooks
SET delivered = delivered + arrived, delivered_at = CASE WHEN arrived > 0 THEN now() ELSE delivered_at END,
    failures = CASE WHEN arrived = 0 THEN failures + 1 ELSE 0 END,
    failing_since = CASE WHEN arrived = 0 THEN coalesce(failing_since, now()) END,
    last_error = %(error)s, is_disabled = %(is_gone)s,
    paused_until = now() + make_interval(secs => greatest(
        %(wait_s)s, CASE WHEN arrived = 0 THEN least(2 ^ least(failures, 10), 30) ELSE 0 END
    ))
FROM cardinality(%(delivered)s::bigint[]) arrived
WHERE workspace_id = %(workspace)s AND id = %(id)s;

-- name: forget_delivered
DELETE FROM deliveries
WHERE workspace_id = %(workspace)s AND webhook_id = %(id)s AND position = ANY(%(delivered)s::bigint[]);

-- name: put_off
-- Kafka takes all or none, so there no event steps aside for the others.
UPDATE deliveries
SET attempts = attempts + 1, error = failed.value, due_at = CASE
    WHEN queued_at < now() - %(give_up)s THEN NULL
    WHEN webhook_id = workspace_id THEN now()
    ELSE least(now() + make_interval(secs => least(2 ^ least(attempts, 12), 3600)), queued_at + %(give_up)s)
END
FROM json_each_text(%(failed)s::json) failed
WHERE workspace_id = %(workspace)s AND webhook_id = %(id)s AND position = failed.key::bigint;

-- name: give_up
-- Also those that have waited all that time behind others, for a receiver that took nothing.
UPDATE deliveries SET due_at = NULL, error = coalesce(error, %(error)s)
WHERE workspace_id = %(workspace)s AND webhook_id = %(id)s AND due_at IS NOT NULL AND queued_at < now() - %(give_up)s
    AND (SELECT failing_since FROM webhooks WHERE workspace_id = %(workspace)s AND id = %(id)s) < now() - %(give_up)s;
