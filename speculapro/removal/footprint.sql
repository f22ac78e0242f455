-- name: accounts
SELECT account AS value FROM (
    SELECT account FROM account_owners WHERE workspace_id = %(workspace)s AND customer = %(customer)s AND account <> ''
    UNION SELECT %(customer)s WHERE %(wallets)s
) own WHERE NOT EXISTS (
    SELECT FROM account_owners
    WHERE workspace_id = %(workspace)s AND account = own.account AND account <> '' AND customer <> %(customer)s
);

-- name: linked
SELECT counterparty AS value FROM records
WHERE workspace_id = %(workspace)s AND counterparty_customer = ANY(%(customers)s::text[]) AND counterparty IS NOT NULL
UNION SELECT counterparty FROM record_updates
WHERE workspace_id = %(workspace)s AND counterparty_customer = ANY(%(customers)s::text[]) AND counterparty IS NOT NULL;

-- name: someone_elses
SELECT value FROM unnest(%(candidates)s::text[]) value WHERE EXISTS (
    SELECT FROM records WHERE workspace_id = %(workspace)s AND counterparty = value AND counterparty_customer <> %(customer)s
);

-- name: sole_devices
SELECT value FROM (
    SELECT device AS value FROM records WHERE workspace_id = %(workspace)s AND customer = %(customer)s
    UNION SELECT device FROM record_updates WHERE workspace_id = %(workspace)s AND customer = %(customer)s
) used WHERE value IS NOT NULL AND NOT EXISTS (
    SELECT FROM records WHERE workspace_id = %(workspace)s AND device = value AND customer <> %(customer)s
);

-- name: sole_counterparties
SELECT DISTINCT counterparty AS value FROM (
    SELECT DISTINCT counterparty FROM records WHERE workspace_id = %(workspace)s AND customer = %(customer)s
) own
WHERE counterparty IS NOT NULL AND NOT EXISTS (
    SELECT FROM records WHERE workspace_id = %(workspace)s AND counterparty = own.counterparty AND customer <> %(customer)s
) AND (counterparty = ANY(%(fingerprints)s::text[]) OR NOT (
    EXISTS (SELECT FROM hits WHERE workspace_id = %(workspace)s AND subject = own.counterparty COLLATE "default")
    OR EXISTS (SELECT FROM cases WHERE workspace_id = %(workspace)s AND subject = own.counterparty)
    OR EXISTS (
        SELECT FROM parties
        WHERE (workspace_id, kind, ref) = (%(workspace)s, 'counterparty', own.counterparty) AND details IS NOT NULL
    )
));

-- name: details
WITH own (kind, ref) AS (SELECT * FROM unnest(%(kinds)s::text[], %(refs)s::text[]))
SELECT details FROM parties WHERE workspace_id = %(workspace)s AND (kind, ref) IN (TABLE own) AND details IS NOT NULL
UNION ALL
SELECT before -> ref FROM audit_log JOIN own ON target = kind AND strpos(before::text, to_json(ref)::text) > 0
WHERE workspace_id = %(workspace)s AND action COLLATE "C" = 'party.import' AND before -> ref IS NOT NULL;

-- name: given
SELECT DISTINCT given FROM party_terms
WHERE workspace_id = %(workspace)s AND kind = 'counterparty' AND ref = ANY(%(fingerprints)s::text[]) AND given IS NOT NULL;

-- name: others
SELECT ref, details, given FROM (
    SELECT kind, ref, details, NULL::text[] AS given FROM parties
    WHERE workspace_id = %(workspace)s
        AND lower(concat(CASE WHEN kind <> 'counterparty' THEN ref END, ' ', details) COLLATE "C") LIKE ANY(%(patterns)s)
    UNION ALL
    SELECT kind, ref, NULL, given FROM terms_from(%(workspace)s, '!')
    WHERE NOT is_imported AND lower(given[3] COLLATE "C") LIKE ANY(%(patterns)s)
        AND ref <> ALL(%(sole_counterparties)s::text[])
) alike
WHERE (kind, ref) NOT IN (SELECT * FROM unnest(%(kinds)s::text[], %(refs)s::text[]));
