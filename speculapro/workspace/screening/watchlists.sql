-- name: summaries
SELECT name, version, entries, names, published, doubts, threshold, imported_at, imported_by, due_since, screened,
    nameless, screened_at
FROM watchlists WHERE workspace_id = %(workspace)s ORDER BY name;

-- name: entries
SELECT list, entry, facts FROM watchlist_entries WHERE workspace_id = %(workspace)s;

-- name: remove_entries
DELETE FROM watchlist_entries
WHERE workspace_id = %(workspace)s AND list = %(list)s AND entry = ANY(%(entries)s::text[]);

-- name: store_entries
INSERT INTO watchlist_entries
SELECT %(workspace)s, %(list)s, facts ->> 'entry', facts FROM json_array_elements(%(entries)s::json) facts
ON CONFLICT (workspace_id, list, entry) DO UPDATE SET facts = excluded.facts;

-- name: store
INSERT INTO watchlists (workspace_id, name, version, digest, entries, names, published, doubts, threshold, imported_by)
VALUES (
    %(workspace)s, %(list)s, %(version)s, %(digest)s, %(entries)s, %(names)s, %(published)s, %(doubts)s,
    %(threshold)s, %(by)s
)
ON CONFLICT (workspace_id, name) DO UPDATE
SET version = excluded.version, digest = excluded.digest, entries = excluded.entries, names = excluded.names,
    published = excluded.published, doubts = excluded.doubts, imported_at = now(), imported_by = excluded.imported_by;

-- name: screen_again
UPDATE watchlists SET due_since = coalesce(due_since, now()), screened_up_to = '', screened = 0, nameless = 0
WHERE workspace_id = %(workspace)s AND name = %(list)s;

-- name: set_threshold
UPDATE watchlists SET threshold = %(threshold)s WHERE workspace_id = %(workspace)s AND name = %(list)s;

-- name: remove
WITH gone AS (DELETE FROM watchlists WHERE workspace_id = %(workspace)s AND name = %(list)s)
DELETE FROM watchlist_entries WHERE workspace_id = %(workspace)s AND list = %(list)s;
