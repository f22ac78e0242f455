-- name: create
INSERT INTO lists (workspace_id, name) VALUES (%(workspace)s, %(name)s) ON CONFLICT DO NOTHING;

-- name: add
WITH added AS (
    INSERT INTO list_items (workspace_id, list, item)
    SELECT %(workspace)s, %(name)s, json_array_elements_text(%(items)s::json)
    ON CONFLICT DO NOTHING RETURNING item
)
SELECT json_agg(item ORDER BY item) AS items FROM added;

-- name: remove
-- The inner query keeps this a probe for each item, however few rows the planner believes the list has.
WITH removed AS (
    DELETE FROM list_items WHERE ctid = ANY(ARRAY(
        SELECT (SELECT ctid FROM list_items WHERE workspace_id = %(workspace)s AND list = %(name)s AND item = given)
        FROM json_array_elements_text(%(items)s::json) given
    ))
    RETURNING item
)
SELECT json_agg(item ORDER BY item) AS items FROM removed;

-- name: advance
UPDATE lists SET revision = revision + 1, updated_at = now(), items = items + %(growth)s
WHERE workspace_id = %(workspace)s AND name = %(name)s;

-- name: revisions
SELECT name, revision FROM lists WHERE workspace_id = %(workspace)s;

-- name: items
SELECT json_agg(item)::text AS items FROM list_items WHERE workspace_id = %(workspace)s AND list = %(name)s;

-- name: list_items
SELECT list, item FROM list_items WHERE workspace_id = %(workspace)s;

-- name: summaries
SELECT name, items, updated_at FROM lists WHERE workspace_id = %(workspace)s ORDER BY name;
