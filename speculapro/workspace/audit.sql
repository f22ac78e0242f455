-- name: record
INSERT INTO audit_log (workspace_id, actor, os_user, host, action, target, reason, before, after, is_verified)
VALUES (%(workspace)s, %(actor)s, %(os_user)s, %(host)s, %(action)s, %(target)s, %(reason)s,
        %(before)s::json, %(after)s::json, %(is_verified)s);

-- name: list
SELECT id, at, actor, action, target, reason, before, after, os_user, host, login, is_verified
FROM audit_log WHERE workspace_id = %(workspace)s;
