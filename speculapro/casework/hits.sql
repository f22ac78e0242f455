-- name: list
SELECT * FROM (
    SELECT id, external_id, direction, occurred_at, evaluated_at, position, rule_id AS rule, version,
           subject_type, subject, subject_name, shadow, suppression_id AS suppression, alert_id AS alert,
           severity, action, score, amount_minor, transaction, features, inputs, inexact
    FROM hits
    WHERE workspace_id = %(workspace)s
      AND (%(id)s::uuid IS NULL OR id = %(id)s)
      AND (%(since)s::timestamptz IS NULL OR evaluated_at >= %(since)s)
      AND (%(rule)s::text IS NULL OR rule_id = %(rule)s)
      AND (%(subject)s::text IS NULL OR %(subject)s IN (subject, subject_name))
      AND (%(external_id)s::text IS NULL OR external_id = %(external_id)s)
      AND (%(alert)s::uuid IS NULL OR alert_id = %(alert)s)
      AND (%(shadow)s::boolean IS NULL OR shadow = %(shadow)s)
    ORDER BY evaluated_at DESC, position DESC LIMIT %(limit)s
) newest ORDER BY evaluated_at, position;
