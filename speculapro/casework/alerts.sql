-- name: list
-- The last condition is that of the indexes in order.
SELECT *, now() FROM alerts WHERE workspace_id = %(workspace)s AND opened_at > '-infinity';

-- name: with_rule
SELECT alert_id FROM alert_rules WHERE workspace_id = %(workspace)s AND rule_id = %(rule)s
