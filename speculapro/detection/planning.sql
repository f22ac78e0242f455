-- name: late
-- Of the records stored since the last run, those that are too old for this one to see whole: the earliest that
-- came in time, and how many did not. Whatever is stored from now on is at or past the new horizon.
-- A restored database numbers its transactions afresh; the upper bound and the 30 days keep its old rows from
-- sending every run back to the start. Its old horizon lies ahead, and would hide every new row.
SELECT pg_snapshot_xmin(pg_current_snapshot())::text::bigint, min(occurred_at) FILTER (WHERE came_in_time),
    count(*) FILTER (WHERE NOT came_in_time), min(occurred_at)
FROM (
    SELECT occurred_at,
        occurred_at >= received_at - %(lookback)s AND received_at >= now() - interval '30 days' AS came_in_time
    FROM (
        -- A payment keeps its time when it settles or is tried again, and the rule may not have seen it as it now is.
        SELECT received_at, least(occurred_at, CASE WHEN number > 0 AND status = ANY(%(statuses)s) THEN (
            SELECT min(occurred_at) FILTER (WHERE status IN ('completed', 'pending'))
            FROM (SELECT * FROM {versions}) earlier
            WHERE (external_id, direction) = (versions.external_id, versions.direction)
                AND workspace_id = %(workspace)s AND number < versions.number
            HAVING bool_or(status <> ALL(%(statuses)s) OR amount_minor <> versions.amount_minor)
        ) END) AS occurred_at
        FROM {versions}
        WHERE workspace_id = %(workspace)s AND (occurred_at < %(before)s OR number > 0) AND NOT backfill
            AND stored_by >= CASE WHEN %(horizon)s > pg_snapshot_xmax(pg_current_snapshot())::text::bigint THEN 0
                ELSE %(horizon)s END
            AND stored_by < pg_snapshot_xmax(pg_current_snapshot())::text::bigint
            AND (%(is_query)s OR (status IN ('completed', 'pending') AND direction <> 'event'))
        OFFSET 0
    ) timed
    WHERE occurred_at < %(before)s
) stored;

-- name: first_record
SELECT min(occurred_at) FROM records WHERE workspace_id = %(workspace)s;
