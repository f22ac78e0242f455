-- name: recall
-- No row if the key has been revoked.
SELECT workspaces.generation, coalesce(decided.content, stored.content), stored.received_ms, decided.answer::text
FROM api_keys
JOIN workspaces ON workspaces.id = api_keys.workspace_id
LEFT JOIN decisions decided ON decided.workspace_id = %(workspace)s
    AND decided.external_id = %(external_id)s AND decided.direction = %(direction)s
LEFT JOIN record_ids stored ON stored.workspace_id = %(workspace)s
    AND stored.external_id = %(external_id)s AND stored.direction = %(direction)s
WHERE digest = %(digest)s AND revoked_at IS NULL;

-- name: remember
INSERT INTO decisions (workspace_id, external_id, direction, content, answer)
VALUES (%(workspace)s, %(external_id)s, %(direction)s, %(content)s, %(answer)s)
ON CONFLICT DO NOTHING;
