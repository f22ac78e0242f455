-- name: add
INSERT INTO case_events (workspace_id, case_id, event, actor, details)
VALUES (%(workspace)s, %(case)s, %(event)s, %(actor)s, %(details)s::json);

-- name: read
SELECT at, event, actor, details FROM case_events
WHERE workspace_id = %(workspace)s AND case_id = %(case)s
ORDER BY id;
