-- name: add
INSERT INTO deferred (workspace_id, kind, deferred_at, due_at, size, work)
SELECT %s, %s, coalesce(%s::timestamptz, now()), now() + make_interval(secs => %s), *
FROM unnest(%s::integer[], %b::bytea[]);

-- name: take
DELETE FROM deferred WHERE workspace_id = %(workspace)s AND kind = %(kind)s AND id = ANY(ARRAY(
    SELECT id FROM deferred WHERE workspace_id = %(workspace)s AND kind = %(kind)s AND due_at <= now()
      AND (%(retried)s OR due_at = deferred_at)
    ORDER BY id LIMIT %(limit)s FOR UPDATE SKIP LOCKED
))
RETURNING id, work, deferred_at;

-- name: waiting
SELECT * FROM deferred_work();
