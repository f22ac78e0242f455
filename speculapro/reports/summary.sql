-- name: payments
SELECT (occurred_at AT TIME ZONE %(zone)s)::date AS day, direction, type, coalesce(new_status, status) AS status,
    count(*) AS payments, sum(coalesce(new_minor, amount_minor)) AS amount_minor
FROM records LEFT JOIN (
    SELECT external_id, direction, (array_agg(status ORDER BY number DESC))[1] AS new_status,
        (array_agg(amount_minor ORDER BY number DESC) FILTER (WHERE status IN ('completed', 'pending')))[1] AS new_minor
    FROM record_updates WHERE workspace_id = %(workspace)s AND ordered_at >= %(since)s AND status <> 'reversal'
    GROUP BY 1, 2
) updated USING (external_id, direction)
WHERE workspace_id = %(workspace)s AND occurred_at >= %(since)s AND occurred_at < %(until)s AND direction <> 'event'
GROUP BY 1, 2, 3, 4
UNION ALL
-- A reversal under its payment's own ID is stored as an update.
SELECT (ordered_at AT TIME ZONE %(zone)s)::date, direction, type, status, count(*), sum(amount_minor)
FROM record_updates
WHERE workspace_id = %(workspace)s AND ordered_at >= %(since)s AND ordered_at < %(until)s AND status = 'reversal'
GROUP BY 1, 2, 3, 4;

-- name: totals
SELECT 'all' AS period, 0 AS payments, 0 AS money_in_minor, 0 AS money_out_minor, alerts.*, cases.*,
    (SELECT count(*) FROM reports WHERE workspace_id = %(workspace)s AND tstzrange(%(since)s, %(until)s) @> filed_at)
        AS reports_filed
FROM (
    SELECT count(*) FILTER (WHERE opened_at >= %(since)s) AS alerts_opened, count(*) FILTER (WHERE is_closed) AS alerts_closed,
        count(*) FILTER (WHERE is_closed IS NOT true) AS alerts_open_at_end,
        round(
            count(*) FILTER (WHERE is_closed AND disposition = 'false_positive')::numeric
            / nullif(count(*) FILTER (WHERE is_closed AND disposition <> 'duplicate'), 0), 4
        )::float8 AS false_positive_rate
    FROM alerts, LATERAL (SELECT closed_at < %(until)s AS is_closed) state
    WHERE workspace_id = %(workspace)s AND opened_at < %(until)s AND coalesce(closed_at >= %(since)s, true)
) alerts, (
    SELECT count(*) FILTER (WHERE opened_at >= %(since)s) AS cases_opened,
        count(*) FILTER (WHERE closed_at < %(until)s) AS cases_closed
    FROM cases WHERE workspace_id = %(workspace)s AND opened_at < %(until)s AND coalesce(closed_at >= %(since)s, true)
) cases;

-- name: days
SELECT day, 0 AS payments, 0 AS money_in_minor, 0 AS money_out_minor, coalesce(opened, 0) AS alerts_opened,
    coalesce(closed, 0) AS alerts_closed
FROM (
    SELECT generate_series(
        (%(since)s AT TIME ZONE %(zone)s)::date::timestamp, (%(until)s - interval '1 microsecond') AT TIME ZONE %(zone)s, '1 day'
    )::date AS day
) calendar LEFT JOIN (
    SELECT (at AT TIME ZONE %(zone)s)::date AS day, count(*) FILTER (WHERE opens) AS opened,
        count(*) FILTER (WHERE NOT opens) AS closed
    FROM alerts, LATERAL (VALUES (opened_at, true), (closed_at, false)) moments (at, opens)
    WHERE workspace_id = %(workspace)s AND at >= %(since)s AND at < %(until)s GROUP BY 1
) counted USING (day)
ORDER BY day;

-- name: rules
-- With the rules that run now and found nothing, since a silent rule is a finding too.
SELECT rule, coalesce(hits, 0) AS hits, count(*) FILTER (WHERE is_opened) AS alerts_opened,
    count(*) FILTER (WHERE outcome = 'true_positive') AS true_positive,
    count(*) FILTER (WHERE outcome = 'false_positive') AS false_positive,
    count(*) FILTER (WHERE outcome = 'inconclusive') AS inconclusive,
    count(*) FILTER (WHERE outcome = 'duplicate') AS duplicate,
    round(
        count(*) FILTER (WHERE outcome = 'false_positive')::numeric
        / nullif(count(*) FILTER (WHERE outcome <> 'duplicate'), 0), 4
    )::float8 AS false_positive_rate
FROM (
    SELECT unnest(rules) AS rule, opened_at >= %(since)s AS is_opened,
        CASE WHEN closed_at < %(until)s THEN disposition END AS outcome
    FROM alerts WHERE workspace_id = %(workspace)s AND opened_at < %(until)s AND coalesce(closed_at >= %(since)s, true)
) alerted FULL JOIN (
    SELECT rule_id AS rule, count(*) AS hits FROM hits
    WHERE workspace_id = %(workspace)s AND evaluated_at >= %(since)s AND evaluated_at < %(until)s AND NOT shadow
    GROUP BY 1
) hit USING (rule) FULL JOIN (
    SELECT rule_id AS rule FROM rules WHERE workspace_id = %(workspace)s AND enabled AND active_version IS NOT NULL
) running USING (rule)
GROUP BY rule, hits ORDER BY alerts_opened DESC, hits DESC NULLS LAST, rule;

-- name: deadlines
SELECT noun || ', ' || level AS kind,
    count(*) FILTER (WHERE is_closed AND NOT (missed_earlier OR sla_due_at < closed_at)) AS met,
    count(*) FILTER (WHERE is_closed AND (missed_earlier OR sla_due_at < closed_at)) AS missed,
    count(*) FILTER (WHERE is_closed IS NOT true AND sla_due_at < %(until)s) AS overdue_at_end,
    round((percentile_cont(0.5) WITHIN GROUP (ORDER BY extract(epoch FROM closed_at - opened_at))
        FILTER (WHERE is_closed) / 3600)::numeric, 1)::float8 AS median_hours_to_close
FROM (
    SELECT 'alerts' AS noun, severity AS level, workspace_id, opened_at, closed_at, sla_due_at, missed_earlier FROM alerts
    UNION ALL SELECT 'cases', priority, workspace_id, opened_at, closed_at, sla_due_at, missed_earlier FROM cases
) work, LATERAL (SELECT closed_at < %(until)s AS is_closed) state
WHERE workspace_id = %(workspace)s AND opened_at < %(until)s AND coalesce(closed_at >= %(since)s, true)
GROUP BY noun, level ORDER BY noun, urgency_of(level);

-- name: workload
SELECT person, count(*) FILTER (WHERE noun = 'alert') AS alerts_closed, count(*) FILTER (WHERE noun = 'case') AS cases_closed,
    count(*) FILTER (WHERE noun = 'report') AS reports_filed
FROM (
    SELECT 'alert' AS noun, workspace_id, closed_by AS person, closed_at AS at FROM alerts
    UNION ALL SELECT 'case', workspace_id, closed_by, closed_at FROM cases
    UNION ALL SELECT 'report', workspace_id, filed_by, filed_at FROM reports
) done
WHERE workspace_id = %(workspace)s AND at >= %(since)s AND at < %(until)s GROUP BY person ORDER BY count(*) DESC, person;

-- name: filings
SELECT name AS report, transactions, total_minor, prepared_at, filed_at, filed_by, reference FROM reports
WHERE workspace_id = %(workspace)s
    AND (tstzrange(%(since)s, %(until)s) @> prepared_at OR tstzrange(%(since)s, %(until)s) @> filed_at)
ORDER BY prepared_at;

-- name: rule_changes
SELECT at, target AS rule, substr(action, 6) AS change,
    coalesce(after ->> 'version', after ->> 'active', after ->> 'shadow' || ' (shadow)') AS version, actor AS person, reason
FROM audit_log
WHERE workspace_id = %(workspace)s AND action COLLATE "C" > 'rule.' AND action COLLATE "C" < 'rule/'
    AND action NOT IN ('rule.run', 'rule.edit_text') AND at >= %(since)s AND at < %(until)s
ORDER BY id;

-- name: screening
SELECT at, target AS list, (after ->> 'entries')::integer AS entries,
    (SELECT count(*) FROM json_object_keys(after -> 'added')) AS added,
    (SELECT count(*) FROM json_object_keys(after -> 'changed')) AS changed,
    (SELECT count(*) FROM json_object_keys(after -> 'removed')) AS removed, actor AS person
FROM audit_log
WHERE workspace_id = %(workspace)s AND action COLLATE "C" = 'screening.import' AND at >= %(since)s AND at < %(until)s
ORDER BY id;
