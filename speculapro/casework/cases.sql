-- name: list
SELECT * FROM (
    SELECT id, subject_type, subject, subject_name, status, priority, sla_due_at,
           status = 'open' AND sla_due_at < now() AS overdue, opened_at, closed_at, disposition
    FROM cases
    WHERE workspace_id = %(workspace)s
      AND (%(id)s::uuid IS NULL OR id = %(id)s)
      AND (%(status)s::text IS NULL OR status = %(status)s)
      AND (%(subject_type)s::text IS NULL OR subject_type = %(subject_type)s)
      AND (%(subject)s::text IS NULL OR %(subject)s IN (subject, subject_name))
    ORDER BY opened_at DESC LIMIT %(limit)s
) newest ORDER BY opened_at;

-- name: open
WITH opened AS (
    INSERT INTO cases (workspace_id, id, subject_type, subject, subject_name, priority, opened_at, sla_due_at)
    SELECT id, %(id)s, %(subject_type)s, %(subject)s, %(subject_name)s, %(priority)s::text, statement_timestamp(),
           statement_timestamp() + make_interval(hours => (sla_hours ->> %(priority)s::text)::integer)
    FROM workspaces WHERE id = %(workspace)s
)
UPDATE alerts SET case_id = %(id)s, updated_at = statement_timestamp()
WHERE workspace_id = %(workspace)s AND id = %(alert)s;

-- name: escalate
UPDATE cases SET priority = %(priority)s, sla_due_at = %(sla_due_at)s
WHERE workspace_id = %(workspace)s AND id = %(id)s;

-- name: close
UPDATE cases SET status = 'closed', closed_at = statement_timestamp(), disposition = %(disposition)s
WHERE workspace_id = %(workspace)s AND id = %(id)s AND status = 'open';

-- name: sla_hours
SELECT sla_hours FROM workspaces WHERE id = %(workspace)s;

-- name: set_sla_hours
UPDATE workspaces SET sla_hours = sla_hours || %(hours)s::jsonb WHERE id = %(workspace)s;
