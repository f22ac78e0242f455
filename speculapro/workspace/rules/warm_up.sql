-- name: track
WITH stopped AS (
    DELETE FROM declared_tallies WHERE workspace_id = %(workspace)s AND digest <> ALL(%(digests)s::text[])
)
INSERT INTO declared_tallies (workspace_id, digest, empty_at)
SELECT %(workspace)s, unnest(%(digests)s::text[]), now()
ON CONFLICT DO NOTHING;

-- name: mark_warm
UPDATE declared_tallies SET empty_at = CASE WHEN digest <> ALL(%(digests)s::text[]) THEN now() END
WHERE workspace_id = %(workspace)s;

-- name: restart
UPDATE declared_tallies SET empty_at = now()
WHERE workspace_id = %(workspace)s AND digest = ANY(%(digests)s::text[]);

-- name: started_empty
SELECT digest, empty_at FROM declared_tallies WHERE workspace_id = %(workspace)s AND empty_at IS NOT NULL;
