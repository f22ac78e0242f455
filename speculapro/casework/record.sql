-- name: targets
-- Each subject's open alert and open case, in the order asked. An open case always holds the open alert.
-- IS NOT DISTINCT FROM uses no index, which leaves only those by subject. The planner takes a workspace that is
-- newer than its statistics for one row, and would read all of it for every hit.
SELECT clock_timestamp(), json_strip_nulls(json_agg(json_build_object(
    'alert', row_to_json(a),
    'case', (
        SELECT row_to_json(c) FROM (
            SELECT id, priority, sla_due_at, assignee FROM cases
            WHERE subject = asked ->> 1 AND closed_at IS NULL
              AND (workspace_id, subject_type, status) IS NOT DISTINCT FROM (%(workspace)s, asked ->> 0, 'open')
        ) c
    ),
    'counted', CASE WHEN a.id IS NOT NULL THEN (
        -- Each is a probe, however many hits the alert has.
        SELECT json_agg(json_build_array(pair, amount_minor)) FROM json_array_elements(asked -> 2) pair, LATERAL (
            SELECT amount_minor FROM hits
            WHERE alert_id = a.id AND external_id = pair ->> 0 AND direction = pair ->> 1
            UNION ALL
            SELECT amount_minor FROM hit_transactions
            WHERE alert_id = a.id AND external_id = pair ->> 0 AND direction = pair ->> 1
            ORDER BY amount_minor DESC LIMIT 1
        ) held
    ) END
) ORDER BY position))::text
FROM json_array_elements(%(subjects)s::json) WITH ORDINALITY AS wanted (asked, position)
LEFT JOIN LATERAL (
    SELECT id, severity, hit_count, exposure_minor, rules, rule_hits FROM alerts
    WHERE subject = asked ->> 1 AND closed_at IS NULL
      AND (workspace_id, subject_type, status) IS NOT DISTINCT FROM (%(workspace)s, asked ->> 0, 'open')
    LIMIT 1
) a ON true;

-- name: insert_hits
-- Returns the hits that are new.
INSERT INTO hits (
    workspace_id, evaluated_at, id, position, external_id, direction, occurred_at, rule_id, version, severity,
    action, score, shadow, subject_type, subject, subject_name, suppression_id, alert_id, amount_minor,
    transaction, features, inputs, inexact
)
SELECT %(workspace)s, %(now)s, id, position, external_id, direction, occurred_at, rule_id, version, severity,
    action, score, shadow, subject_type, subject, subject_name, suppression_id, alert_id, amount_minor,
    transaction, features, inputs, inexact
FROM json_populate_recordset(NULL::hits, %(hits)s::json)
ORDER BY id
ON CONFLICT DO NOTHING
RETURNING id;

-- name: insert_transactions
INSERT INTO hit_transactions
SELECT %(workspace)s, hit_id, position, alert_id, external_id, direction, occurred_at, amount_minor, transaction
FROM json_populate_recordset(NULL::hit_transactions, %(transactions)s::json);

-- name: store_cases
-- Whoever asked to close the case has not seen these hits.
UPDATE cases SET priority = revised.priority, sla_due_at = revised.sla_due_at, close_request = NULL
FROM json_populate_recordset(NULL::cases, %(cases)s::json) revised
WHERE cases.workspace_id = %(workspace)s AND cases.id = revised.id;

-- name: store_alerts
-- A higher severity may bring the deadline forward.
INSERT INTO alerts (
    workspace_id, opened_at, updated_at, id, subject_type, subject, subject_name, severity, hit_count,
    exposure_minor, rules, rule_hits, case_id, assignee, sla_due_at
)
SELECT %(workspace)s, %(now)s, %(now)s, id, subject_type, subject, subject_name, severity, hit_count,
    exposure_minor, rules, rule_hits, case_id, assignee, %(now)s + make_interval(hours => (
        (SELECT sla_hours FROM workspaces WHERE id = %(workspace)s) ->> severity
    )::integer)
FROM json_populate_recordset(NULL::alerts, %(alerts)s::json)
ON CONFLICT (workspace_id, id) DO UPDATE
SET severity = excluded.severity, hit_count = excluded.hit_count, exposure_minor = excluded.exposure_minor,
    rules = excluded.rules, rule_hits = excluded.rule_hits, updated_at = excluded.updated_at,
    sla_due_at = CASE
        WHEN excluded.severity = alerts.severity THEN alerts.sla_due_at
        ELSE least(alerts.sla_due_at, excluded.sla_due_at)
    END;
