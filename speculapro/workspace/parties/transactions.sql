-- name: latest
-- Joined to `records`, it gives each payment's status and amount as they now stand, or nulls if it has no update.
LEFT JOIN LATERAL (
    SELECT status AS new_status FROM record_updates u
    WHERE (u.external_id, u.direction, u.workspace_id) = (records.external_id, records.direction, records.workspace_id)
        AND u.status <> 'reversal'
    ORDER BY number DESC LIMIT 1
) newest ON true
LEFT JOIN LATERAL (
    SELECT amount_minor AS reversed_minor FROM record_updates u
    WHERE (u.external_id, u.direction, u.workspace_id) = (records.external_id, records.direction, records.workspace_id)
        AND u.status = 'reversal'
    ORDER BY number LIMIT 1
) own_reversal ON true
LEFT JOIN LATERAL (
    SELECT amount_minor AS new_minor, original_amount AS new_amount, currency AS new_currency FROM record_updates u
    WHERE (u.external_id, u.direction, u.workspace_id) = (records.external_id, records.direction, records.workspace_id)
        AND new_status IS NOT NULL AND u.status IN ('completed', 'pending')
    ORDER BY number DESC LIMIT 1
) as_money ON true

-- name: list
SELECT occurred_at, external_id, direction, type, channel, coalesce(new_status, status) AS status,
    coalesce(new_minor, amount_minor) AS amount_minor, coalesce(new_amount, original_amount) AS original_amount,
    coalesce(new_currency, currency) AS currency,
    customer, account, counterparty_identifier, counterparty_provider, counterparty_name, device, received_at,
    counterparty AS counterparty_fingerprint, reverses,
    CASE WHEN new_status IS NOT NULL THEN status END AS first_status,
    CASE WHEN new_minor <> amount_minor THEN amount_minor END AS first_minor, reversed_minor
FROM records {latest} WHERE workspace_id = %(workspace)s;
