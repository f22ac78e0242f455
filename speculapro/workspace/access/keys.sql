-- name: create
INSERT INTO api_keys (workspace_id, id, digest, prefix, name, created_by, email)
VALUES (%(workspace)s, %(id)s, %(digest)s, %(prefix)s, %(name)s, %(created_by)s, %(user)s);

-- name: list
SELECT id, prefix, name, CASE WHEN revoked_at IS NULL THEN 'live' ELSE 'revoked' END AS status,
       created_at, created_by, revoked_at, email AS user
FROM api_keys WHERE workspace_id = %(workspace)s;

-- name: revoke
UPDATE api_keys SET revoked_at = now()
WHERE workspace_id = %(workspace)s AND id = %(id)s AND revoked_at IS NULL;

-- name: live
SELECT digest, workspace_id, workspace_name FROM live_api_keys();

-- name: workspace
SELECT workspace_of_key(%s);

-- name: owner
SELECT email FROM api_keys WHERE workspace_id = %(workspace)s AND digest = %(digest)s;
