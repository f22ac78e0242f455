-- name: list
SELECT email, roles, CASE
           WHEN disabled_at IS NOT NULL THEN 'disabled'
           WHEN attempts >= {attempts} AND attempted_at > now() - make_interval(secs => {locked_s}) THEN 'locked'
           ELSE 'active'
       END AS status, password_hash IS NOT NULL AS has_password, signed_in_at, created_at
FROM users WHERE workspace_id = %(workspace)s;

-- name: workspaces
SELECT * FROM workspaces_of_user(%s);

-- name: password
-- Only if an operator last set it. An admin who did may know it still, or whatever it was changed to.
SELECT password_hash FROM users
WHERE workspace_id = %(workspace)s AND email = %(email)s AND password_hash IS NOT NULL AND (
    SELECT NOT is_verified FROM audit_log
    WHERE workspace_id = %(workspace)s AND target = %(email)s AND action IN ('user.add', 'user.reset_password')
    ORDER BY id DESC LIMIT 1
);

-- name: add
INSERT INTO users (workspace_id, email, roles, password_hash)
VALUES (%(workspace)s, %(email)s, %(roles)s, %(password_hash)s) ON CONFLICT DO NOTHING;

-- name: set_roles
UPDATE users SET roles = %(roles)s WHERE workspace_id = %(workspace)s AND email = %(email)s;

-- name: reset_password
UPDATE users SET password_hash = %(password_hash)s, attempts = 0, oidc_subject = NULL
WHERE workspace_id = %(workspace)s AND email = %(email)s;

-- name: disable
UPDATE users SET disabled_at = now()
WHERE workspace_id = %(workspace)s AND email = %(email)s AND disabled_at IS NULL;

-- name: enable
UPDATE users SET disabled_at = NULL, attempts = 0 WHERE workspace_id = %(workspace)s AND email = %(email)s;

-- name: end_sessions
DELETE FROM sessions WHERE workspace_id = %(workspace)s AND email = %(email)s;

-- name: revoke_keys
UPDATE api_keys SET revoked_at = now()
WHERE workspace_id = %(workspace)s AND email = %(email)s AND revoked_at IS NULL;
