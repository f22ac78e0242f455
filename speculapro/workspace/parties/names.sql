-- name: known
-- LIMIT keeps each to one probe a party. A counterparty's terms outlive the month of its records.
SELECT wanted.kind, wanted.ref, first_seen_at, details, coalesce(newest.given, noted.given) AS recorded,
    imported.given AS imported, CASE WHEN wanted.kind = 'account' THEN ARRAY(
        SELECT (SELECT details FROM parties WHERE workspace_id = %(workspace)s AND kind = 'customer' AND ref = customer)
        FROM (
            SELECT DISTINCT customer FROM account_owners
            WHERE account = wanted.ref AND account <> '' AND workspace_id = %(workspace)s LIMIT 2
        ) owners
    ) WHEN wanted.kind = 'counterparty' THEN ARRAY(
        SELECT details FROM parties
        WHERE workspace_id = %(workspace)s AND kind = 'customer' AND ref = newest.customer LIMIT 1
    ) END AS owners
FROM ROWS FROM (json_to_recordset(%(wanted)s::json) AS (kind text, ref text)) WITH ORDINALITY wanted (kind, ref, place)
LEFT JOIN LATERAL (
    SELECT ref, first_seen_at, details FROM parties
    WHERE workspace_id = %(workspace)s AND kind = wanted.kind AND ref = wanted.ref LIMIT 1
) party ON true
LEFT JOIN LATERAL (
    SELECT ARRAY[
        coalesce(counterparty_identifier, ''), coalesce(counterparty_provider, ''), coalesce(counterparty_name, ''),
        coalesce(counterparty_customer, '')
    ] AS given, coalesce(counterparty_customer, CASE WHEN %(wallets)s THEN counterparty_identifier END) AS customer
    FROM records WHERE wanted.kind = 'counterparty' AND counterparty = wanted.ref AND workspace_id = %(workspace)s
    ORDER BY occurred_at DESC LIMIT 1
) newest ON true
LEFT JOIN LATERAL (
    SELECT ref FROM party_terms
    WHERE workspace_id = %(workspace)s AND term = own_term(wanted.kind, wanted.ref, '') AND ref = wanted.ref
        AND kind = wanted.kind AND kind <> 'counterparty'
    LIMIT 1
) own ON true
LEFT JOIN LATERAL (
    SELECT given FROM terms_from(%(workspace)s, '!' || wanted.ref || ' ')
    WHERE wanted.kind = 'counterparty' AND newest.given IS NULL AND NOT is_imported
    ORDER BY given[3] DESC, term LIMIT 1
) noted ON true
LEFT JOIN LATERAL (
    SELECT given FROM imported_terms(wanted.kind, wanted.ref, details)
    WHERE wanted.kind = 'counterparty' AND details IS NOT NULL AND given IS NOT NULL
) imported ON true
WHERE num_nonnulls(party.ref, newest.given, own.ref, noted.given) > 0
ORDER BY place;

-- name: similar
-- Spellings of a phone number end in the same seven digits. Nearly always, one is the end of the other.
-- With IN for the two terms, a workspace that is newer than its statistics would be read whole.
SELECT ref FROM (
    SELECT ref, true AS is_close FROM party_terms
    WHERE workspace_id = %(workspace)s AND term = identifier_term(%(written)s)
    UNION ALL
    SELECT ref, true FROM party_terms WHERE workspace_id = %(workspace)s AND term = identifier_term(%(key)s)
    UNION ALL
    SELECT ref, starts_with(phone_term(%(key)s), term) FROM terms_from(%(workspace)s, left(phone_term(%(key)s), 8))
    WHERE kind = 'counterparty'
) alike GROUP BY ref ORDER BY bool_or(is_close) DESC, ref LIMIT %(most)s;
