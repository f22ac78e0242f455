-- name: select
SELECT id, CASE WHEN is_lost THEN 'failed' ELSE status END AS status, rule_id AS rule, version, since, until,
       started_by, started_at, CASE WHEN is_lost THEN alive_until ELSE finished_at END AS finished_at,
       records_done, records_total, transactions, lines, cautions, summary,
       CASE WHEN is_lost THEN 'its process stopped, as when the console restarts; run it again' ELSE error END
           AS error
FROM backtests, LATERAL (SELECT status = 'running' AND alive_until < now() AS is_lost) judged
WHERE workspace_id = %(workspace)s;

-- name: take_turn
SELECT pg_advisory_xact_lock(hashtextextended('backtests ' || %(workspace)s::uuid, 0));

-- name: start
INSERT INTO backtests (workspace_id, id, rule_id, version, since, until, started_by, alive_until)
SELECT %(workspace)s, %(id)s, %(rule)s, %(version)s, %(since)s, %(until)s, %(started_by)s, now() + %(silence)s
WHERE %(most)s > (
    SELECT count(*) FROM backtests WHERE workspace_id = %(workspace)s AND status = 'running' AND alive_until >= now()
);

-- name: forget_old
DELETE FROM backtests
WHERE workspace_id = %(workspace)s AND alive_until < now() AND id IN (
    SELECT id FROM backtests WHERE workspace_id = %(workspace)s ORDER BY started_at DESC OFFSET %(kept)s
);

-- name: count_records
SELECT count(*) AS records
FROM (SELECT workspace_id, occurred_at FROM records UNION ALL SELECT workspace_id, occurred_at FROM record_updates) stored
WHERE workspace_id = %(workspace)s AND occurred_at >= coalesce(%(since)s::timestamptz, '-infinity')
    AND occurred_at < coalesce(%(until)s::timestamptz, 'infinity');

-- name: beat
-- Here and below, a job that has been shown as failed stays so.
UPDATE backtests SET alive_until = now() + %(silence)s, records_done = %(done)s, records_total = %(total)s
WHERE workspace_id = %(workspace)s AND id = %(id)s AND status = 'running' AND alive_until >= now();

-- name: finish
UPDATE backtests
SET status = 'done', finished_at = now(), records_done = %(done)s, records_total = %(done)s,
    transactions = %(transactions)s, lines = %(lines)s::json, cautions = %(cautions)s::json, report = %(report)s,
    summary = %(summary)s::json
WHERE workspace_id = %(workspace)s AND id = %(id)s AND status = 'running' AND alive_until >= now();

-- name: keep_hits
INSERT INTO backtest_hits (workspace_id, backtest_id, number, hit)
SELECT %(workspace)s, %(id)s, number, hit FROM unnest(%(hits)s::bytea[]) WITH ORDINALITY AS found (hit, number);

-- name: hits
SELECT backtest_id AS id, number, hit FROM backtest_hits WHERE workspace_id = %(workspace)s;

-- name: stop
UPDATE backtests SET status = %(status)s, finished_at = now(), error = %(error)s
WHERE workspace_id = %(workspace)s AND id = %(id)s AND status = 'running' AND alive_until >= now();

-- name: report
SELECT report FROM backtests WHERE workspace_id = %(workspace)s AND id = %(id)s AND report IS NOT NULL;
