-- name: entries
SELECT json_agg(facts ORDER BY entry)::text AS entries,
    (SELECT digest FROM watchlists WHERE workspace_id = %(workspace)s AND name = %(list)s)
FROM watchlist_entries WHERE workspace_id = %(workspace)s AND list = %(list)s;

-- name: revisions
SELECT json_object_agg(name, digest) AS digests,
    ARRAY(SELECT mark FROM cleared_matches WHERE workspace_id = %(workspace)s) AS cleared
FROM watchlists WHERE workspace_id = %(workspace)s AND name = ANY(%(names)s::text[]);
