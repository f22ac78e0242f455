-- name: read
SELECT partition, next_offset, batch_offset, newest_ms FROM progress WHERE role = %s AND topic_id = %s;

-- name: advance
-- The time-out frees the transaction's locks if its worker freezes.
WITH advanced AS (
    INSERT INTO progress AS stored
    SELECT %(role)s, %(topic_id)s, partition, next_offset, batch_offset, newest_ms
    FROM json_to_recordset(%(moves)s::json)
        AS moves (partition integer, next_offset bigint, batch_offset bigint, newest_ms bigint)
    WHERE batch_offset = 0 OR EXISTS (  -- a restored database may have lost the row
        SELECT FROM progress WHERE (role, topic_id, partition) = (%(role)s, %(topic_id)s, moves.partition)
    )
    ORDER BY partition
    ON CONFLICT (role, topic_id, partition) DO UPDATE
    SET next_offset = excluded.next_offset, batch_offset = excluded.batch_offset, newest_ms = excluded.newest_ms
    WHERE stored.next_offset = excluded.batch_offset
    RETURNING 1
)
SELECT count(*), set_config('idle_in_transaction_session_timeout', %(idle_ms)s, true) FROM advanced;

-- name: rewind
UPDATE progress SET next_offset = %(to)s, batch_offset = %(to)s
WHERE role = %(role)s AND topic_id = %(topic_id)s AND partition = %(partition)s AND next_offset = %(expected)s;
