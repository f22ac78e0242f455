-- name: revisions
SELECT id, parties_revision, has_imported_counterparties FROM workspaces WHERE id = ANY(%s);

-- name: read
-- One JSON value decodes several times faster than as many rows. LIMIT keeps it to one probe a party.
SELECT json_agg((
    SELECT json_object_agg(wanted, json_build_array(first_seen_at, details))
    FROM unnest(asked.refs) AS wanted, LATERAL (
        SELECT first_seen_at, details FROM parties
        WHERE workspace_id = asked.workspace AND kind = asked.kind AND ref = wanted
        LIMIT 1
    ) party
) ORDER BY ordinality)::text
FROM ROWS FROM (json_to_recordset(%s::json) AS (workspace uuid, kind text, refs text[])) WITH ORDINALITY asked;

-- name: note_sightings
-- Every writer takes its rows in this order, so none can deadlock.
INSERT INTO parties AS stored (workspace_id, kind, ref, first_seen_at)
SELECT workspace, kind, key, value::timestamptz
FROM json_to_recordset(%s::json) AS met (workspace uuid, kind text, seen json), json_each_text(seen)
ORDER BY workspace, kind COLLATE "C", key COLLATE "C"
ON CONFLICT (workspace_id, kind, ref)
DO UPDATE SET first_seen_at = least(stored.first_seen_at, excluded.first_seen_at);

-- name: all
SELECT kind, ref, first_seen_at, details FROM parties WHERE workspace_id = %(workspace)s;

-- name: imported_customers
SELECT ref FROM parties WHERE workspace_id = %(workspace)s AND kind = 'customer' AND details IS NOT NULL;
