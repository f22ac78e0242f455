-- name: cash
-- Whatever could reach the threshold, at the largest amount that it has had. The lifecycle settles the rest.
SELECT external_id, direction, customer FROM (
    SELECT external_id, direction, customer, most_minor, sum(most_minor) OVER (PARTITION BY customer, direction) AS day_minor
    FROM records r, greatest(amount_minor, (
        SELECT max(amount_minor) FROM record_updates
        WHERE (external_id, direction, workspace_id) = (r.external_id, r.direction, r.workspace_id)
    )) most_minor
    WHERE workspace_id = %(workspace)s AND occurred_at >= %(since)s AND occurred_at < %(until)s
        AND type = ANY(%(types)s) AND direction <> 'event' AND status <> 'reversal'
) cash
WHERE CASE WHEN %(per_day)s THEN day_minor ELSE most_minor END >= %(least)s LIMIT %(most)s;
