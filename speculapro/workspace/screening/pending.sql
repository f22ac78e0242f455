-- name: add
INSERT INTO screening_queue (workspace_id, kind, ref, is_designation, due_at)
SELECT %(workspace)s, %(kind)s, each ->> 0, (each ->> 1)::boolean, (each ->> 2)::timestamptz
FROM json_array_elements(%(queued)s::json) each;

-- name: waiting
SELECT name AS workspace, extract(epoch FROM now() - since)::float8 AS age_s
FROM workspaces, least(
    (SELECT min(due_since) FROM watchlists WHERE workspace_id = workspaces.id),
    (SELECT min(due_at) FROM screening_queue WHERE workspace_id = workspaces.id)
) since
WHERE since <= now() AND id = coalesce(%(id)s, id) ORDER BY since;
