-- name: take_turn
SELECT pg_advisory_xact_lock(hashtextextended('retention step ' || %(workspace)s::uuid, 0));

-- name: add
INSERT INTO holds (workspace_id, id, customer, reason, placed_by)
VALUES (%(workspace)s, %(id)s, %(customer)s, %(reason)s, %(by)s);

-- name: release
UPDATE holds SET released_by = %(by)s, released_at = now()
WHERE workspace_id = %(workspace)s AND id = %(id)s AND released_at IS NULL;

-- name: list
SELECT id, status, customer, reason, placed_by, placed_at, released_by, released_at
FROM holds, LATERAL (SELECT CASE WHEN released_at IS NULL THEN 'active' ELSE 'released' END AS status) judged
WHERE workspace_id = %(workspace)s;
