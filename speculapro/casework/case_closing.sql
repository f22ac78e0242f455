-- name: close_request
SELECT close_request FROM cases WHERE workspace_id = %(workspace)s AND id = %(id)s;

-- name: close
UPDATE cases
SET status = 'closed', closed_at = statement_timestamp(), disposition = %(disposition)s, closed_by = %(actor)s,
    closer_is_verified = %(is_verified)s, close_reason = %(reason)s, close_request = NULL
WHERE workspace_id = %(workspace)s AND id = %(id)s;

-- name: reopen
UPDATE cases
SET status = 'open', closed_at = NULL, disposition = NULL, closed_by = NULL, close_reason = NULL,
    closer_is_verified = false, escalated_at = NULL, missed_earlier = %(breached)s,
    sla_due_at = deadline_for(workspace_id, priority, statement_timestamp())
WHERE workspace_id = %(workspace)s AND id = %(id)s;
