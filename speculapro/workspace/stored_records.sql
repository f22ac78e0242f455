-- name: find_ids
-- LIMIT keeps this a probe for each record, however few rows the planner believes the table has.
SELECT known.external_id, known.direction, known.received_ms, updated.number IS NOT NULL, content, type, status, details
FROM ROWS FROM (json_to_recordset(%(wanted)s::json) AS (i text, d text)) wanted,
LATERAL (
    SELECT * FROM record_ids
    WHERE external_id = wanted.i AND direction = wanted.d AND workspace_id = %(workspace)s LIMIT 1
) known
LEFT JOIN LATERAL (
    SELECT number FROM record_updates
    WHERE external_id = wanted.i AND direction = wanted.d AND workspace_id = %(workspace)s LIMIT 1
) updated ON true;

-- name: by_id
SELECT {columns} FROM {versions}
WHERE workspace_id = %(workspace)s AND number = 0 AND customer = ANY(%(customers)s) AND external_id = ANY(%(ids)s)
    AND received_at BETWEEN %(earliest)s AND %(latest)s;

-- name: columns
external_id, direction, type, occurred_at, (extract(epoch FROM received_at) * 1000)::bigint, customer,
account, channel, status, reverses, amount_minor, original_amount, currency, counterparty,
counterparty_identifier, counterparty_provider, counterparty_name, device, ip, network, country, lat, lon,
attributes, backfill, counterparty_customer, number, kafka_topic_id, kafka_partition, kafka_offset

-- name: stored_columns
workspace_id, stored_by, external_id, direction, type, occurred_at, received_at, customer, account, channel,
status, reverses, amount_minor, original_amount, currency, counterparty, counterparty_identifier,
counterparty_provider, counterparty_name, counterparty_customer, device, ip, network, country, lat, lon,
attributes, backfill, kafka_topic_id, kafka_partition, kafka_offset

-- name: versions
(
    SELECT {stored_columns}, 0::smallint AS number, occurred_at AS ordered_at FROM records
    UNION ALL
    SELECT {stored_columns}, number, ordered_at FROM record_updates
) versions

-- name: arrival
-- Each partition in its own order, as the stream read it, and the partitions merged by time of receipt.
max(received_at) OVER (PARTITION BY kafka_topic_id, kafka_partition ORDER BY kafka_offset),
kafka_partition, kafka_offset

-- name: since
SELECT {columns} FROM {versions}
WHERE workspace_id = %(workspace)s AND ordered_at >= coalesce(%(since)s::timestamptz, '-infinity')
ORDER BY ordered_at, kafka_partition, kafka_offset;
