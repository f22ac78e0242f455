-- name: add
INSERT INTO erasures (workspace_id, id, customer, reason, asked_by, asker_is_verified)
VALUES (%(workspace)s, %(id)s, %(customer)s, %(reason)s, %(name)s, %(is_verified)s)
ON CONFLICT DO NOTHING;

-- name: list
SELECT id, status, customer, reason, asked_by, asked_at, finished_at, error, removed, changed, remains
FROM erasures WHERE workspace_id = %(workspace)s;

-- name: obstacles
WITH own (kind, ref) AS (
    SELECT * FROM unnest(%(kinds)s::text[], %(refs)s::text[])
), own_cases AS (
    SELECT cases.* FROM cases JOIN own ON (subject_type, subject) = (kind, ref) WHERE workspace_id = %(workspace)s
), payments AS MATERIALIZED (
    SELECT external_id, direction, customer, occurred_at FROM records
    WHERE workspace_id = %(workspace)s AND (customer = %(customer)s OR counterparty = ANY(%(fingerprints)s::text[]))
    UNION ALL
    SELECT external_id, direction, customer, occurred_at FROM record_updates
    WHERE workspace_id = %(workspace)s AND (customer = %(customer)s OR counterparty = ANY(%(fingerprints)s::text[]))
), showing AS (
    SELECT DISTINCT alert_id FROM payments, LATERAL (
        SELECT alert_id, direction, workspace_id FROM hits WHERE external_id = payments.external_id
        UNION ALL SELECT alert_id, direction, workspace_id FROM hit_transactions WHERE external_id = payments.external_id
    ) shown WHERE workspace_id = %(workspace)s AND shown.direction = payments.direction
)
SELECT * FROM (
    SELECT CASE WHEN customer = %(customer)s THEN 'hold' ELSE 'other_hold' END AS kind, id, NULL::timestamptz AS until
    FROM holds WHERE workspace_id = %(workspace)s AND released_at IS NULL
        AND (customer = %(customer)s OR customer IN (
            SELECT customer FROM payments
            UNION ALL SELECT unnest(customers) FROM reports WHERE workspace_id = %(workspace)s AND %(customer)s = ANY(customers)
        ))
    UNION ALL SELECT 'case', id, NULL FROM own_cases WHERE status = 'open'
    UNION ALL SELECT 'other_case', id, NULL FROM cases
    WHERE workspace_id = %(workspace)s AND status = 'open' AND id NOT IN (SELECT id FROM own_cases) AND id IN (
        SELECT case_id FROM showing JOIN alerts ON (workspace_id, alerts.id) = (%(workspace)s, alert_id)
    )
    UNION ALL SELECT CASE WHEN %(cases)s::interval IS NULL THEN 'report_for_ever' ELSE 'report' END, id,
        filed_at + %(cases)s::interval
    FROM reports WHERE workspace_id = %(workspace)s AND filed_at IS NOT NULL
        AND (%(customer)s = ANY(customers) OR case_id IN (SELECT id FROM own_cases))
) kept WHERE until IS NULL OR until > now()
UNION ALL
SELECT * FROM (
    SELECT 'records' AS kind, NULL::uuid, max(occurred_at) + %(records)s::interval AS until FROM payments
    UNION ALL SELECT 'cases', NULL, max(closed_at) + %(cases)s::interval FROM own_cases
    UNION ALL SELECT 'hits', NULL, greatest(
        (
            SELECT max(evaluated_at) FROM hits JOIN own ON (subject_type, subject) = (kind, ref)
            WHERE workspace_id = %(workspace)s
        ), (
            SELECT max(coalesce(closed_at, now())) FROM alerts JOIN own ON (subject_type, subject) = (kind, ref)
            WHERE workspace_id = %(workspace)s AND case_id IS NULL
        )
    ) + %(hits)s::interval
) periods WHERE until > now();
