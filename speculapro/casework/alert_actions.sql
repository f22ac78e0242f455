-- name: close
UPDATE alerts
SET status = 'closed', closed_at = statement_timestamp(), updated_at = statement_timestamp(),
    closed_by = %(actor)s, closer_is_verified = %(is_verified)s,
    disposition = %(disposition)s, close_reason = %(reason)s
WHERE workspace_id = %(workspace)s AND id = %(id)s;

-- name: reopen
UPDATE alerts
SET status = 'open', closed_at = NULL, closed_by = NULL, disposition = NULL, close_reason = NULL,
    closer_is_verified = false,
    case_id = %(case)s, assignee = %(assignee)s, updated_at = statement_timestamp(), missed_earlier = %(breached)s,
    sla_due_at = deadline_for(workspace_id, severity, statement_timestamp())
WHERE workspace_id = %(workspace)s AND id = %(id)s;
