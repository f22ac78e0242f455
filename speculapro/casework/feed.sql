-- name: take_turn
SELECT pg_advisory_xact_lock(hashtextextended('feed ' || %(workspace)s::uuid, 0));

-- name: place
-- In the order of their IDs. One subject's are written under its lock, so that is their true order.
UPDATE feed SET position = placed.position
FROM (
    SELECT id, row_number() OVER (ORDER BY id) + coalesce(
        (SELECT max(position) FROM feed WHERE workspace_id = %(workspace)s AND position IS NOT NULL), 0
    ) AS position
    FROM feed WHERE workspace_id = %(workspace)s AND position IS NULL
    ORDER BY id LIMIT %(limit)s
) placed
WHERE workspace_id = %(workspace)s AND feed.id = placed.id;

-- name: read
SELECT position, at, type, data FROM feed
WHERE workspace_id = %(workspace)s AND position > %(after)s
ORDER BY position LIMIT %(limit)s;

-- name: note_overdue
-- The lock puts the event in its place among the case's others. A case that is locked waits for the next look.
WITH late AS MATERIALIZED (
    SELECT c.* FROM workspaces, LATERAL (
        SELECT * FROM cases c
        WHERE workspace_id = workspaces.id AND status = 'open' AND due_order < now() AND opened_at > '-infinity'
            AND NOT EXISTS (
                SELECT FROM overdue_notices
                WHERE (workspace_id, case_id, due_at) = (c.workspace_id, c.id, c.sla_due_at) OFFSET 0
            )
        LIMIT 1000 FOR NO KEY UPDATE SKIP LOCKED
    ) c
), noted AS (
    INSERT INTO overdue_notices SELECT workspace_id, id, sla_due_at FROM late
    ON CONFLICT DO NOTHING RETURNING workspace_id, case_id
)
INSERT INTO feed (workspace_id, type, data)
SELECT late.workspace_id, 'case.overdue', to_json(late) FROM late
JOIN noted ON (noted.workspace_id, case_id) = (late.workspace_id, late.id) ORDER BY sla_due_at;
