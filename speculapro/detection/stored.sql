-- name: changed
-- The payments that the lifecycle must work out. Most updates only complete a pending payment, and need none of it.
SELECT external_id FROM record_updates later
WHERE workspace_id = %(workspace)s AND ordered_at >= %(since)s AND NOT (
    number = 1 AND status = 'completed' AND EXISTS (
        SELECT FROM records first
        WHERE first.workspace_id = %(workspace)s AND first.occurred_at >= %(since)s AND first.status = 'pending'
            AND (first.external_id, first.direction) = (later.external_id, later.direction)
            AND (first.original_amount, first.currency, first.backfill) = (later.original_amount, later.currency, later.backfill)
    )
)
UNION
-- The clock of whoever reverses a payment may be behind.
SELECT coalesce(reverses COLLATE "C", external_id) FROM records
WHERE workspace_id = %(workspace)s AND status = 'reversal' AND occurred_at >= %(since)s - interval '7 days';

-- name: versions
SELECT {columns} FROM (
    SELECT * FROM (SELECT * FROM {versions} WHERE external_id = ANY(%(ids)s::text[]) OFFSET 0) own
    WHERE number > 0 OR status <> 'reversal'
    UNION ALL
    SELECT {stored_columns}, 0::smallint, occurred_at FROM records
    WHERE status = 'reversal' AND coalesce(reverses COLLATE "C", external_id) = ANY(%(ids)s::text[])
) found
WHERE workspace_id = %(workspace)s
ORDER BY {arrival};

-- name: records
COPY (
    SELECT {fields} FROM records
    WHERE workspace_id = %(workspace)s AND occurred_at >= %(since)s AND occurred_at <= %(until)s
        AND status <> 'reversal'  -- these come with the payments that they change
) TO STDOUT (FORMAT csv);

-- name: completed
COPY (
    SELECT external_id, direction FROM record_updates
    WHERE workspace_id = %(workspace)s AND ordered_at >= %(since)s AND number = 1 AND status = 'completed'
) TO STDOUT (FORMAT csv);

-- name: parties
COPY (
    SELECT kind, ref, floor(date_part('epoch', first_seen_at) * 1000)::bigint, details FROM parties
    WHERE workspace_id = %(workspace)s
) TO STDOUT (FORMAT csv);

-- name: details
-- OFFSET keeps this a probe for each ID.
SELECT json_agg(found) FROM json_array_elements_text(%(ids)s::json) wanted, LATERAL (
    SELECT workspace_id, external_id, direction, type, account, channel, original_amount::text, currency, counterparty,
        counterparty_identifier, counterparty_provider, counterparty_name, device
    FROM records WHERE external_id = wanted COLLATE "C" OFFSET 0
) found
WHERE workspace_id = %(workspace)s;
