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
