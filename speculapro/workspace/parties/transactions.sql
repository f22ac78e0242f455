-- name: list
SELECT occurred_at, external_id, direction, type, channel, status, amount_minor, original_amount, currency,
    customer, account, counterparty_identifier, counterparty_provider, counterparty_name, device, received_at,
    counterparty AS counterparty_fingerprint, reverses
FROM records WHERE workspace_id = %(workspace)s;
