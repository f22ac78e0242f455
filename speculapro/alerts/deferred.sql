-- name: add
INSERT INTO deferred (workspace_id, kind, size, work)
SELECT %s, %s, * FROM unnest(%s::integer[], %b::bytea[]);

-- name: take
DELETE FROM deferred WHERE workspace_id = %(workspace)s AND kind = %(kind)s AND id = ANY(ARRAY(
    SELECT id FROM deferred WHERE workspace_id = %(workspace)s AND kind = %(kind)s AND due_at <= now()
    ORDER BY id LIMIT %(limit)s FOR UPDATE SKIP LOCKED
))
RETURNING id, work;

-- name: put_off
UPDATE deferred SET due_at = now() + %s WHERE workspace_id = %s AND kind = %s AND id = %s;

-- name: waiting
SELECT * FROM deferred_work();
