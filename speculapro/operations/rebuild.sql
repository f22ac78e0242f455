-- name: try_lock
-- For the session, so that it goes when the process does.
SELECT pg_try_advisory_lock(hashtextextended('rebuild ' || %(workspace)s::uuid, 0));

-- name: unlock
SELECT pg_advisory_unlock(hashtextextended('rebuild ' || %(workspace)s::uuid, 0));

-- name: limit_idling
-- A rebuild that is suspended at the switch must not hold the stream for ever.
SET LOCAL idle_in_transaction_session_timeout = '60s';

-- name: candidates
-- The records that no earlier pass took. `due` marks those that the stream has counted.
-- One from an earlier topic of the same name will never be read again, so the first pass takes it.
-- So it does one that was imported, whose `stored_by` is negative, wherever the stream is on its topic.
SELECT *, kafka_topic_id <> %(topic_id)s OR stored_by < 0
          OR kafka_offset < coalesce((%(upto)s::bigint[])[kafka_partition + 1], 0) AS due
FROM {versions}
WHERE workspace_id = %(workspace)s AND received_at >= %(since)s AND stored_by >= %(floor)s
  AND CASE WHEN kafka_topic_id = %(topic_id)s
      THEN kafka_offset >= coalesce((%(done)s::bigint[])[kafka_partition + 1], 0)
      ELSE %(floor)s < 0 END

-- name: survey
-- What is left for later passes is either visible now, or comes from a transaction that is still open.
SELECT count(*) FILTER (WHERE due),
       least(min(stored_by) FILTER (WHERE NOT due), pg_snapshot_xmin(pg_current_snapshot())::text::bigint),
       least(min(received_at) FILTER (WHERE NOT due), now())
FROM ({candidates}) candidates;

-- name: due
SELECT {columns} FROM ({candidates}) candidates WHERE due ORDER BY {arrival};
