-- name: targets
-- Each subject's open alert and open case, in the order asked. An open case always holds the open alert.
SELECT clock_timestamp(), json_strip_nulls(json_agg(json_build_object(
    'alert', (
        SELECT row_to_json(a) FROM (
            SELECT id, severity, hit_count, exposure_minor, rules FROM alerts
            WHERE workspace_id = %(workspace)s AND subject_type = pair ->> 0 AND subject = pair ->> 1
              AND status = 'open'
        ) a
    ),
    'case', (
        SELECT row_to_json(c) FROM (
            SELECT id, priority, sla_due_at FROM cases
            WHERE workspace_id = %(workspace)s AND subject_type = pair ->> 0 AND subject = pair ->> 1
              AND status = 'open'
        ) c
    )
) ORDER BY position))::text
FROM json_array_elements(%(subjects)s::json) WITH ORDINALITY AS wanted (pair, position);

-- name: insert_hits
-- Returns the hits that are new, and for each whether its alert held its transaction before this statement.
INSERT INTO hits AS added (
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
RETURNING id, coalesce((
    SELECT true FROM hits
    WHERE alert_id = added.alert_id AND external_id = added.external_id AND direction = added.direction
    LIMIT 1
), false);

-- name: store_alerts
INSERT INTO alerts (
    workspace_id, opened_at, updated_at, id, subject_type, subject, subject_name, severity, hit_count,
    exposure_minor, rules, case_id
)
SELECT %(workspace)s, %(now)s, %(now)s, id, subject_type, subject, subject_name, severity, hit_count,
    exposure_minor, rules, case_id
FROM json_populate_recordset(NULL::alerts, %(alerts)s::json)
ON CONFLICT (workspace_id, id) DO UPDATE
SET severity = excluded.severity, hit_count = excluded.hit_count, exposure_minor = excluded.exposure_minor,
    rules = excluded.rules, updated_at = excluded.updated_at;
