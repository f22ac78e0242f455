-- name: twins
-- The records that may be the other side of a transfer, under an ID of their own.
SELECT DISTINCT twin.external_id, twin.customer FROM json_to_recordset(%(sides)s::json)
    AS side (customer text, other text, direction text, occurred_at timestamptz),
LATERAL (
    SELECT external_id, customer FROM records
    WHERE customer = side.other AND workspace_id = %(workspace)s AND direction <> side.direction
        AND occurred_at >= date_trunc('second', side.occurred_at)
        AND occurred_at < date_trunc('second', side.occurred_at) + interval '1 second'
        AND coalesce(counterparty_customer COLLATE "C", counterparty_identifier) = side.customer
    OFFSET 0
) twin;
