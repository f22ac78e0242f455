-- name: recall
-- A row for each payment, in order, or none if the key has been revoked.
SELECT generation, parties_revision, has_imported_counterparties, decided.answer::text, stored.received_ms,
    decided.content, decided.type, decided.status, decided.details,
    stored.content, stored.type, stored.status, stored.details,
    stored.content IS NOT NULL AND EXISTS (
        SELECT FROM record_updates
        WHERE external_id = identity ->> 0 AND direction = identity ->> 1 AND workspace_id = %(workspace)s
            AND status = 'blocked'
        OFFSET 0
    )
FROM api_keys
JOIN workspaces ON workspaces.id = api_keys.workspace_id
CROSS JOIN json_array_elements(%(identities)s::json) WITH ORDINALITY AS wanted (identity, position)
LEFT JOIN LATERAL (
    SELECT * FROM decisions
    WHERE external_id = identity ->> 0 AND direction = identity ->> 1 AND workspace_id = %(workspace)s LIMIT 1
) decided ON true
LEFT JOIN LATERAL (
    SELECT * FROM record_ids
    WHERE external_id = identity ->> 0 AND direction = identity ->> 1 AND workspace_id = %(workspace)s LIMIT 1
) stored ON true
WHERE digest = %(digest)s AND revoked_at IS NULL
ORDER BY position;
