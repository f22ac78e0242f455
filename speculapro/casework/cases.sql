-- name: list
-- The last condition is that of the indexes in order.
SELECT *, now() FROM cases WHERE workspace_id = %(workspace)s AND opened_at > '-infinity';

-- name: priority
urgency = urgency_of(%(priority)s)

-- name: rule
EXISTS (SELECT FROM alerts WHERE case_id = listed.id AND %(rule)s = ANY(rules))

-- name: of_alerts
id = ANY(ARRAY(SELECT case_id FROM alerts WHERE workspace_id = %(workspace)s AND id = ANY(ARRAY({alerts}))))

-- name: for_officer
%(for_officer)s = (status = 'open' AND (escalated_at IS NOT NULL OR close_request IS NOT NULL))
