-- name: record
INSERT INTO audit_log (workspace_id, actor, os_user, host, action, target, reason, before, after, is_verified)
VALUES (%(workspace)s, %(actor)s, %(os_user)s, %(host)s, %(action)s, %(target)s, %(reason)s,
        %(before)s::json, %(after)s::json, %(is_verified)s);

-- name: list
SELECT id, at, actor, action, target, reason, {values}, os_user, host, login, is_verified
FROM audit_log WHERE workspace_id = %(workspace)s;

-- name: in_short
left(before::text, 2000) || repeat('… (an export has it all)', (length(before::text) > 2000)::integer) AS before,
left(after::text, 2000) || repeat('… (an export has it all)', (length(after::text) > 2000)::integer) AS after

-- name: is_action
-- The action, or any that goes on from it with a dot, which is the character before a slash.
action COLLATE "C" >= %(action)s AND action COLLATE "C" < %(action)s || '/'
AND %(action)s IN (action, split_part(action, '.', 1))
