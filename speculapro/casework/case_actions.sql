-- name: open
INSERT INTO cases (workspace_id, id, subject_type, subject, subject_name, priority, assignee, opened_at, sla_due_at)
VALUES (%(workspace)s, %(id)s, %(subject_type)s, %(subject)s, %(subject_name)s, %(priority)s, %(assignee)s,
        statement_timestamp(), deadline_for(%(workspace)s, %(priority)s, statement_timestamp()));

-- name: set_priority
UPDATE cases
SET priority = %(priority)s,
    sla_due_at = least(sla_due_at, deadline_for(workspace_id, %(priority)s, statement_timestamp()))
WHERE workspace_id = %(workspace)s AND id = %(id)s;

-- name: escalate
UPDATE cases SET escalated_at = statement_timestamp(), assignee = %(assignee)s
WHERE workspace_id = %(workspace)s AND id = %(id)s;

-- name: pass_on_alert
-- Whoever has a case has its open alert.
UPDATE alerts SET assignee = %(assignee)s, updated_at = statement_timestamp()
WHERE workspace_id = %(workspace)s AND case_id = %(id)s AND status = 'open' AND assignee IS DISTINCT FROM %(assignee)s;
