-- name: show
SELECT records, hits, cases, archive, due_at, finished_at, removed, error, complete_since
FROM retention_periods WHERE workspace_id = %(workspace)s;

-- name: set
INSERT INTO retention_periods (workspace_id, records, hits, cases, archive, due_at)
VALUES (%(workspace)s, %(records)s, %(hits)s, %(cases)s, %(archive)s, CASE WHEN %(is_due)s THEN clock_timestamp() END)
ON CONFLICT (workspace_id) DO UPDATE
SET (records, hits, cases, archive, due_at, error)
    = (excluded.records, excluded.hits, excluded.cases, excluded.archive, excluded.due_at, NULL);
