-- name: revision
SELECT parties_revision, has_imported_counterparties FROM workspaces WHERE id = %(workspace)s;

-- name: read
-- One JSON value decodes several times faster than as many rows. LIMIT keeps it to one probe a party.
SELECT json_object_agg(wanted, json_build_array(first_seen_at, details))::text
FROM json_array_elements_text(%(refs)s::json) AS wanted, LATERAL (
    SELECT first_seen_at, details FROM parties
    WHERE workspace_id = %(workspace)s AND kind = %(kind)s AND ref = wanted
    LIMIT 1
) party;

-- name: note_sightings
-- Every writer takes its rows in this order, so none can deadlock.
INSERT INTO parties AS stored (workspace_id, kind, ref, first_seen_at)
SELECT %(workspace)s, %(kind)s, key, value::timestamptz FROM json_each_text(%(seen)s::json)
ORDER BY key COLLATE "C"
ON CONFLICT (workspace_id, kind, ref)
DO UPDATE SET first_seen_at = least(stored.first_seen_at, excluded.first_seen_at);

-- name: all
SELECT kind, ref, first_seen_at, details FROM parties WHERE workspace_id = %(workspace)s;

-- name: imported_customers
SELECT ref FROM parties WHERE workspace_id = %(workspace)s AND kind = 'customer' AND details IS NOT NULL;
