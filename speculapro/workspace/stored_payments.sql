-- name: changing
-- LIMIT keeps each a probe, however few rows the planner believes the tables have.
SELECT wanted.place, id
FROM unnest(%(numbers)s::integer[], %(ids)s::text[], %(directions)s::text[], %(statuses)s::text[])
    AS wanted (place, id, direction, status),
LATERAL (
    SELECT status, workspace_id FROM record_ids
    WHERE external_id = id AND direction = wanted.direction AND workspace_id = (%(workspaces)s::uuid[])[place]
    LIMIT 1
) known
LEFT JOIN LATERAL (
    SELECT number FROM record_updates
    WHERE external_id = id AND direction = wanted.direction AND workspace_id = known.workspace_id LIMIT 1
) updated ON true
WHERE known.status IS DISTINCT FROM wanted.status OR updated.number IS NOT NULL;

-- name: versions
-- OFFSET keeps the workspace out of the choice of index.
SELECT {columns} FROM (
    SELECT * FROM (SELECT * FROM {versions} WHERE external_id = ANY(%(ids)s::text[]) OFFSET 0) own
    UNION ALL
    SELECT reversal.* FROM json_array_elements(%(reversed)s::json) named, LATERAL (
        SELECT {stored_columns}, 0::smallint, occurred_at FROM records
        WHERE status = 'reversal' AND coalesce(reverses COLLATE "C", external_id) = named ->> 0
            AND customer = named ->> 1 AND external_id <> ALL(%(ids)s::text[])
            -- Any number of reversals may name an ID that no payment has.
            AND EXISTS (SELECT FROM record_ids WHERE external_id = named ->> 0 OFFSET 0)
        OFFSET 0
    ) reversal
) found
WHERE workspace_id = %(workspace)s
ORDER BY {arrival};

-- name: changed
SELECT id FROM (
    SELECT external_id AS id, workspace_id FROM record_updates WHERE external_id = ANY(%(ids)s::text[])
    UNION ALL
    SELECT coalesce(reverses COLLATE "C", external_id), workspace_id FROM records
    WHERE status = 'reversal' AND coalesce(reverses COLLATE "C", external_id) = ANY(%(ids)s::text[])
    OFFSET 0
) found
WHERE workspace_id = %(workspace)s;
