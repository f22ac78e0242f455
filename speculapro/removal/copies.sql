-- name: is_about_them
t.subject = ANY(%(refs)s::text[])
AND (t.subject_type, t.subject) IN (SELECT * FROM unnest(%(kinds)s::text[], %(refs)s::text[]))

-- name: is_their_party
(t.ref = ANY(%(refs)s::text[]) AND (t.kind, t.ref) IN (SELECT * FROM unnest(%(kinds)s::text[], %(refs)s::text[])))

-- name: is_sole
(t.kind = 'counterparty' AND t.ref = ANY(%(sole_counterparties)s::text[]))

-- name: is_their_suppression
(t.party_type, t.party) IN (SELECT * FROM unnest(%(kinds)s::text[], %(refs)s::text[]))
OR t.party_type = 'counterparty' AND t.party = ANY(%(identifiers)s::text[])

-- name: is_their_event
t.data ->> 'subject' = ANY(%(refs)s::text[])

-- name: is_of_their_alert
t.alert_id IN (
    SELECT id FROM alerts WHERE workspace_id = %(workspace)s
        AND (subject_type, subject) IN (SELECT * FROM unnest(%(kinds)s::text[], %(refs)s::text[]))
)

-- name: is_their_payment
(t.external_id, t.direction) IN (
    SELECT external_id, direction FROM records WHERE workspace_id = %(workspace)s AND customer = %(customer)s
)

-- name: is_to_them
t.counterparty = ANY(%(fingerprints)s::text[]) OR t.counterparty_customer = %(customer)s

-- name: is_payment_to_them
(t.external_id, t.direction) IN (
    SELECT external_id, direction FROM records
    WHERE workspace_id = %(workspace)s AND counterparty = ANY(%(fingerprints)s::text[])
)

-- name: shows_them
t.transaction -> 'counterparty' ->> 'fingerprint' = ANY(%(fingerprints)s::text[])

-- name: is_their_mark
substring(t.mark FROM 17) = (SELECT substring(expired_mark(%(workspace)s, %(customer)s) FROM 17))

-- name: kept_cases
WITH held AS (
    SELECT customer FROM holds WHERE workspace_id = %(workspace)s AND released_at IS NULL
), states AS (
    SELECT id, CASE
        WHEN (subject_type, subject) IN (
            SELECT 'customer', customer FROM held
            UNION ALL SELECT 'account', account FROM held JOIN account_owners USING (customer) WHERE workspace_id = %(workspace)s
        ) THEN 'held'
        WHEN status = 'open' THEN 'open'
        WHEN id IN (SELECT case_id FROM reports WHERE workspace_id = %(workspace)s AND filed_at IS NOT NULL) THEN 'reported'
    END AS state FROM cases
    WHERE workspace_id = %(workspace)s
        AND (subject_type, subject) NOT IN (SELECT * FROM unnest(%(kinds)s::text[], %(refs)s::text[]))
)
SELECT id::text, state FROM states WHERE state IS NOT NULL;

-- name: own_things
-- The targets of the audit entries that are about them. Retention may have removed the things themselves.
WITH own (kind, ref) AS (SELECT * FROM unnest(%(kinds)s::text[], %(refs)s::text[]))
SELECT id::text FROM alerts WHERE workspace_id = %(workspace)s AND (subject_type, subject) IN (TABLE own)
UNION SELECT id::text FROM cases WHERE workspace_id = %(workspace)s AND (subject_type, subject) IN (TABLE own)
UNION SELECT target FROM audit_log
WHERE workspace_id = %(workspace)s AND action COLLATE "C" IN ('case.open', 'suppression.create', 'hold.add') AND (
    coalesce(after ->> 'subject_type', after ->> 'party_type', 'customer'),
    coalesce(after ->> 'subject', after ->> 'party', after ->> 'customer')
) IN (TABLE own);

-- name: unchangeable
SELECT 'rule ' || rule_id AS name, convert_to(text, 'UTF8') AS text FROM (
    SELECT rule_id, concat(document, ' ', reason) AS text FROM rule_versions WHERE workspace_id = %(workspace)s
    UNION ALL SELECT rule_id, text FROM rule_sources WHERE workspace_id = %(workspace)s
) written WHERE {}
UNION ALL
SELECT 'filed report ' || id, content FROM reports WHERE workspace_id = %(workspace)s AND {};
