-- name: records
WITH sides AS (
    SELECT *, 'out' AS direction, payer AS own, payee AS other FROM payments WHERE payer < $customers
    UNION ALL
    SELECT *, 'in', payee, payer FROM payments WHERE payee < $customers
)
SELECT $workspace AS workspace_id, $end - to_milliseconds(ms) AS occurred_at, occurred_at AS received_at,
    minor AS amount_minor, number AS kafka_offset, own % 12 AS kafka_partition, false AS backfill,
    'network' AS kafka_topic_id, printf('%s%012d', if(label < 0, 'T', 'L' || label || '-'), number) AS external_id,
    direction, $types[type + 1] AS type, 'completed' AS status, printf('c-%07d', own) AS customer,
    printf('a-%07d', own) AS account, 'ussd' AS channel, (minor / 100)::DECIMAL(18, 2) AS original_amount,
    'USD' AS currency, md5(other::VARCHAR) AS counterparty, printf('+23324%07d', other) AS counterparty_identifier,
    if(other < $customers, printf('c-%07d', other), NULL) AS counterparty_customer,
    if(direction = 'out', md5('device' || own), NULL) AS device
FROM sides ORDER BY number

-- name: parties
SELECT $workspace AS workspace_id, 'customer' AS kind, printf('c-%07d', range) AS ref, $end AS first_seen_at,
    NULL AS details
FROM range($customers)
UNION ALL
SELECT $workspace, 'counterparty', md5(($customers + at_ - 1)::VARCHAR), $end, to_json({segment: segment})::VARCHAR
FROM unnest($segments) WITH ORDINALITY AS outside (segment, at_)
