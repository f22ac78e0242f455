-- name: list
-- The last condition is that of the indexes in order.
SELECT *, now() FROM cases WHERE workspace_id = %(workspace)s AND opened_at > '-infinity';

-- name: open
INSERT INTO cases (workspace_id, id, subject_type, subject, subject_name, priority, opened_at, sla_due_at)
SELECT id, %(id)s, %(subject_type)s, %(subject)s, %(subject_name)s, %(priority)s::text, statement_timestamp(),
       statement_timestamp() + make_interval(hours => (sla_hours ->> %(priority)s::text)::integer)
FROM workspaces WHERE id = %(workspace)s;

-- name: take_alert
UPDATE alerts SET case_id = %(id)s, updated_at = statement_timestamp()
WHERE workspace_id = %(workspace)s AND id = %(alert)s;

-- name: close
UPDATE cases SET status = 'closed', closed_at = statement_timestamp(), disposition = %(disposition)s
WHERE workspace_id = %(workspace)s AND id = %(id)s AND status = 'open';

-- name: sla_hours
SELECT sla_hours FROM workspaces WHERE id = %(workspace)s;

-- name: set_sla_hours
UPDATE workspaces SET sla_hours = sla_hours || %(hours)s::jsonb WHERE id = %(workspace)s;
