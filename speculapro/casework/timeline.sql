-- name: add
INSERT INTO case_events (workspace_id, case_id, event, actor, details, is_verified)
VALUES (%(workspace)s, %(case)s, %(event)s, %(actor)s, %(details)s::json, %(is_verified)s);

-- name: read
SELECT at, event, actor, details, is_verified FROM case_events
WHERE workspace_id = %(workspace)s AND case_id = %(case)s
ORDER BY id;
