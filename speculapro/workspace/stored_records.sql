-- name: find_ids
-- LIMIT keeps this a probe for each record, however few rows the planner believes the table has.
SELECT known.external_id, known.direction, known.received_ms, content, type, status, details
FROM ROWS FROM (json_to_recordset(%(wanted)s::json) AS (i text, d text)) wanted,
LATERAL (
    SELECT * FROM record_ids
    WHERE external_id = wanted.i AND direction = wanted.d AND workspace_id = %(workspace)s LIMIT 1
) known;

-- name: by_id
SELECT {columns} FROM records
WHERE workspace_id = %(workspace)s AND customer = ANY(%(customers)s) AND external_id = ANY(%(ids)s)
    AND received_at BETWEEN %(earliest)s AND %(latest)s;

-- name: columns
external_id, direction, type, occurred_at, (extract(epoch FROM received_at) * 1000)::bigint, customer,
account, channel, status, reverses, amount_minor, original_amount, currency, counterparty,
counterparty_identifier, counterparty_provider, counterparty_name, device, ip, network, country, lat, lon,
attributes, backfill, counterparty_customer, kafka_topic_id, kafka_partition, kafka_offset

-- name: since
SELECT {columns} FROM records
WHERE workspace_id = %(workspace)s AND occurred_at >= coalesce(%(since)s::timestamptz, '-infinity')
ORDER BY occurred_at, kafka_partition, kafka_offset;
