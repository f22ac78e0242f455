-- name: begin
-- Sorted, so that workers that start together do not deadlock. The first of them decides.
INSERT INTO progress (role, topic_id, partition, next_offset, batch_offset, newest_ms)
SELECT %(role)s, %(topic_id)s, partition, next_offset, next_offset, 0
FROM json_to_recordset(%(starts)s::json) AS starts (partition integer, next_offset bigint)
ORDER BY partition
ON CONFLICT DO NOTHING;

-- name: earlier
SELECT topic_id FROM progress WHERE role = %s AND topic_id <> %s AND newest_ms > 0
ORDER BY newest_ms DESC, topic_id LIMIT 1;
