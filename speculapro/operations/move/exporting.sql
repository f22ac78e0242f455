-- name: configure
-- COPY's text must mean the same on any server.
SET datestyle = 'ISO'; SET intervalstyle = 'postgres'; SET extra_float_digits = 3; SET statement_timeout = 0;

-- name: lock
-- Before the snapshot is taken: it would not keep a month that is dropped, or a table that is rewritten.
LOCK TABLE {table} IN ACCESS SHARE MODE;

-- name: snapshot
SELECT now(), pg_current_snapshot()::text, pg_snapshot_xmax(pg_current_snapshot())::text::bigint;

-- name: positions
-- `passed_over` has those of the installations that it came from.
SELECT topic_id, partition, max(next_offset) FROM (
    SELECT topic_id, partition, next_offset FROM progress WHERE role = 'persist'
    UNION ALL SELECT topic_id, partition, next_offset FROM passed_over WHERE name = %s
) places WHERE next_offset > 0 GROUP BY 1, 2 ORDER BY 1, 2;

-- name: copy
COPY (SELECT {columns} FROM {table} WHERE {key} = %s) TO STDOUT;

-- name: transaction
SELECT pg_current_xact_id()::text::bigint;

-- name: floor
SELECT pg_snapshot_xmin(pg_current_snapshot())::text::bigint;

-- name: stored_since
-- One that came during the wait may be in the export without its hits.
-- The upper bound leaves out the rows of a restored database, whose transactions were another server's.
SELECT count(*) FROM {versions}
WHERE workspace_id = %(workspace)s
    AND stored_by >= %(floor)s AND stored_by < pg_snapshot_xmax(pg_current_snapshot())::text::bigint
    AND (
        NOT pg_visible_in_snapshot(greatest(stored_by, 0)::text::xid8, %(snapshot)s::pg_snapshot)
        OR kafka_topic_id = %(topic_id)s AND kafka_offset >= (%(ends)s::bigint[])[kafka_partition + 1]
    );
