-- name: list
-- The last condition is that of the indexes in order.
SELECT * FROM alerts WHERE workspace_id = %(workspace)s AND opened_at > '-infinity';

-- name: revise_case
-- Its timeline has changed. The update is what makes the trigger write the event.
UPDATE cases SET revision = revision + 1 WHERE workspace_id = %(workspace)s AND id = %(id)s AND status = 'open';

-- name: close
UPDATE alerts
SET status = 'closed', closed_at = statement_timestamp(), updated_at = statement_timestamp(),
    closed_by = %(actor)s, disposition = %(disposition)s, close_reason = %(reason)s
WHERE workspace_id = %(workspace)s AND id = %(id)s;
