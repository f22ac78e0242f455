-- name: save
WITH forgotten AS (
    DELETE FROM worker_reports WHERE ctid IN (
        SELECT ctid FROM worker_reports
        WHERE seen_at < now() - interval '1 hour' AND (role, host, pid) <> (%(role)s, %(host)s, %(pid)s)
        FOR UPDATE SKIP LOCKED
    )
)
INSERT INTO worker_reports VALUES (%(role)s, %(host)s, %(pid)s, now(), %(report)s)
ON CONFLICT (role, host, pid) DO UPDATE SET seen_at = excluded.seen_at, report = excluded.report;

-- name: withdraw
DELETE FROM worker_reports WHERE (role, host, pid) = (%(role)s, %(host)s, %(pid)s);

-- name: recent
SELECT host, pid, report FROM worker_reports WHERE role = %s AND seen_at > now() - interval '15 seconds';

-- name: save_console
SELECT report_console(%(host)s, %(pid)s, %(report)s::json);
