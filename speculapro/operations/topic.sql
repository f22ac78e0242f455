-- name: hold
-- Waits for the batches in hand, and keeps workers from moving or adding rows meanwhile.
LOCK TABLE progress IN SHARE ROW EXCLUSIVE MODE;

-- name: limit_waiting
SELECT set_config('lock_timeout', '10s', true), set_config('idle_in_transaction_session_timeout', '10s', true);

-- name: place
INSERT INTO progress (role, topic_id, partition, next_offset, batch_offset, newest_ms)
SELECT %(role)s, %(topic_id)s, partition, start_offset, start_offset, newest_ms
FROM json_to_recordset(%(starts)s::json) AS starts (partition integer, start_offset bigint, newest_ms bigint)
ON CONFLICT (role, topic_id, partition) DO UPDATE
SET next_offset = excluded.next_offset, batch_offset = excluded.batch_offset, newest_ms = excluded.newest_ms;
