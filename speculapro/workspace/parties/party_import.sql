-- name: take_turn
-- Not the workspace's row: a long import must not hold up a change of rules.
SELECT pg_advisory_xact_lock(hashtextextended('party import ' || %(workspace)s::uuid, 0));

-- name: store
INSERT INTO parties (workspace_id, kind, ref, details)
SELECT %(workspace)s, %(kind)s, key, value FROM json_each(%(details)s::json)
ORDER BY key COLLATE "C"
ON CONFLICT (workspace_id, kind, ref) DO UPDATE SET details = excluded.details;

-- name: advance
UPDATE workspaces
SET parties_revision = parties_revision + 1,
    has_imported_counterparties = has_imported_counterparties OR %(has_counterparties)s
WHERE id = %(workspace)s;

-- name: list
SELECT kind, ref, first_seen_at, details FROM parties WHERE workspace_id = %(workspace)s;

-- name: designated_by
SELECT kind, ref FROM parties
WHERE workspace_id = %(workspace)s AND details IS NOT NULL AND EXISTS (
    SELECT FROM json_array_elements(details -> 'designations') each WHERE each ->> 'source' = %(source)s
);
