-- name: overdue
-- Deadlines are counted by the quarter of an hour, so those of the present one are looked up.
SELECT (
    SELECT coalesce(sum(amount), 0)::bigint FROM counts_of(%(workspace)s)
    WHERE name = '{table} open until' AND at < quarter_hour(now())
) + (
    SELECT count(*) FROM {table}
    WHERE workspace_id = %(workspace)s AND opened_at > '-infinity' AND status = 'open'
      AND due_order >= quarter_hour(now()) AND due_order < now()
) AS overdue;

-- name: sums
SELECT width_bucket(at, %(starts)s::timestamptz[]) AS period, sum(amount)::bigint AS amount FROM counts_of(%(workspace)s)
WHERE name = %(name)s AND at >= (%(starts)s::timestamptz[])[1]
GROUP BY period;
