-- name: add_months
SELECT add_record_month(year, month) FROM unnest(%s::integer[], %s::integer[]) AS wanted (year, month);

-- name: claim_ids
-- In the order given, which is sorted: two workers that meet on several IDs must not deadlock.
WITH claimed AS (
    INSERT INTO record_ids (workspace_id, external_id, direction, received_ms, content, type, status, details)
    SELECT %(workspace)s, * FROM unnest(
        %(ids)s::text[], %(directions)s::text[], %(received)s::bigint[],
        %(contents)s::bigint[], %(types)s::text[], %(statuses)s::text[], %(details)s::bigint[])
    ON CONFLICT DO NOTHING
    RETURNING external_id, direction
)
-- Null in the usual case, when every one is new.
SELECT CASE WHEN (SELECT count(*) FROM claimed) < %(count)s
    THEN (SELECT coalesce(json_agg(ARRAY[external_id, direction]), '[]') FROM claimed) END;

-- name: copy
COPY {table} (
    workspace_id, occurred_at, received_at, amount_minor, kafka_offset, kafka_partition, backfill,
    kafka_topic_id, external_id, direction, type, status, customer, account, channel, reverses,
    original_amount, currency, counterparty, counterparty_identifier, counterparty_provider,
    counterparty_name, counterparty_customer, device, ip, network, country, lat, lon, attributes{more_columns}
) FROM STDIN (FORMAT binary);
