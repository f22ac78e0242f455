-- name: list
-- The last condition is that of the indexes in order.
SELECT *, now() FROM alerts WHERE workspace_id = %(workspace)s AND opened_at > '-infinity';
