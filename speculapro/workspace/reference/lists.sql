-- name: create
INSERT INTO lists (workspace_id, name) VALUES (%(workspace)s, %(name)s) ON CONFLICT DO NOTHING;

-- name: add
INSERT INTO list_items (workspace_id, list, item)
SELECT %(workspace)s, %(name)s, json_array_elements_text(%(items)s::json);

-- name: remove
DELETE FROM list_items
WHERE workspace_id = %(workspace)s AND list = %(name)s
  AND item IN (SELECT json_array_elements_text(%(items)s::json));

-- name: advance
UPDATE lists SET revision = revision + 1, updated_at = now()
WHERE workspace_id = %(workspace)s AND name = %(name)s;

-- name: revisions
SELECT name, revision FROM lists WHERE workspace_id = %(workspace)s;

-- name: items
SELECT json_agg(item)::text AS items FROM list_items WHERE workspace_id = %(workspace)s AND list = %(name)s;

-- name: list_items
SELECT list, item FROM list_items WHERE workspace_id = %(workspace)s;

-- name: summaries
SELECT name, updated_at,
       (SELECT count(*) FROM list_items WHERE workspace_id = l.workspace_id AND list = l.name COLLATE "C") AS items
FROM lists l WHERE workspace_id = %(workspace)s
ORDER BY name;
