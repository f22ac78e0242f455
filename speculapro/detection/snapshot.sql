-- name: macros
-- A long list is far cheaper to pass as JSON.
CREATE MACRO items(texts) AS TABLE SELECT unnest(from_json(texts, '["VARCHAR"]'));
-- Left to guess how lines end, DuckDB goes by the first carriage return, even one inside a name.
CREATE MACRO csv(path, types) AS TABLE FROM read_csv(
    path, columns = types, header = false, auto_detect = false, delim = ',', quote = '"', escape = '"', new_line = '\n'
);

-- name: add_csv
INSERT INTO stored.records BY NAME
SELECT * EXCLUDE (occurred_at) REPLACE (coalesce(status, 'completed') AS status, coalesce(backfill, false) AS backfill),
    epoch_us(occurred_at) // 1000 AS occurred_ms  -- as a record has it; epoch_ms would round
FROM csv($path, $columns);

-- name: complete
UPDATE stored.records SET status = 'completed' WHERE status = 'pending' AND (external_id, direction) IN (
    SELECT (id, way) FROM csv($path, {id: 'VARCHAR', way: 'VARCHAR'})
);

-- name: forget_ids
DELETE FROM stored.records WHERE external_id IN (FROM items($ids));

-- name: add_json
-- Records as msgspec writes them, where absent text is empty.
INSERT INTO stored.records
SELECT external_id, direction, occurred_ms, customer, type, status, amount_minor, counterparty.fingerprint,
    nullif(counterparty.identifier, ''), nullif(counterparty.customer, ''), backfill, nullif(account, ''),
    nullif(channel, ''), original_amount, nullif(currency, ''), nullif(counterparty.provider, ''),
    nullif(counterparty.name, ''), nullif(device, ''), nullif(ip, ''), nullif(country, ''), location[1], location[2],
    nullif(attributes::VARCHAR, '{}'), gross_minor
FROM read_json($path, format = 'newline_delimited', columns = {
    external_id: 'VARCHAR', direction: 'VARCHAR', occurred_ms: 'BIGINT', customer: 'VARCHAR', type: 'VARCHAR',
    status: 'VARCHAR', amount_minor: 'BIGINT', backfill: 'BOOLEAN', account: 'VARCHAR', channel: 'VARCHAR',
    counterparty: 'STRUCT(fingerprint VARCHAR, identifier VARCHAR, provider VARCHAR, name VARCHAR, customer VARCHAR)',
    original_amount: 'VARCHAR', currency: 'VARCHAR', device: 'VARCHAR', ip: 'VARCHAR', country: 'VARCHAR',
    location: 'DOUBLE[]', attributes: 'JSON', gross_minor: 'BIGINT'
});

-- name: changing
-- The lines of the payments that have more than one record, payment by payment, in the order of arrival.
-- One whose identity is another payment's is a conflict, and is left out.
WITH lines AS (
    SELECT json AS line, row_number() OVER () AS arrival, json ->> 'external_id' AS id, json ->> 'direction' AS direction,
        json ->> 'status' AS status
    FROM read_ndjson_objects($path)
), about AS (
    SELECT *, CASE WHEN status = 'reversal' THEN coalesce(nullif(line ->> 'reverses', ''), id) ELSE id END AS payment
    FROM lines WHERE id IN (FROM changed_ids)
    QUALIFY payment = first(payment) OVER (PARTITION BY id, direction ORDER BY arrival)
)
SELECT payment, line FROM about ORDER BY payment, arrival;

-- name: changed_ids
CREATE TEMP TABLE changed_ids AS
SELECT external_id FROM stored.records GROUP BY external_id, direction
HAVING count(*) > 1 OR bool_or(status IN ('reversal', 'blocked'))
UNION FROM items($reversed);

-- name: forget
DELETE FROM stored.records WHERE external_id IN (FROM changed_ids);

-- name: add_parties
INSERT INTO stored.parties
FROM csv($path, {kind: 'VARCHAR', ref: 'VARCHAR', first_seen_ms: 'BIGINT', details: 'VARCHAR'});

-- name: add_placeholders
-- The stream notes each party that it meets, but it may be behind the persister.
INSERT INTO stored.parties
SELECT $kind, ref, min(occurred_ms), NULL FROM (SELECT {kind} AS ref, occurred_ms FROM stored.records) met
WHERE ref IS NOT NULL AND NOT EXISTS (FROM stored.parties known WHERE known.kind = $kind AND known.ref = met.ref)
GROUP BY ref;

-- name: link_wallets
UPDATE stored.records SET counterparty_customer = counterparty_identifier
WHERE counterparty_customer IS NULL AND counterparty_identifier LIKE '+%'
    AND counterparty_identifier IN (SELECT ref FROM stored.parties WHERE kind = 'customer');

-- name: at_rows
SELECT rowid, * FROM stored.records WHERE rowid IN (SELECT row FROM wanted);

-- name: twins
SELECT row, other.external_id FROM wanted
JOIN stored.records own ON own.rowid = row JOIN stored.records other ON other.rowid = twin
WHERE own.external_id <> other.external_id;

-- name: called
SELECT rowid, * FROM stored.records WHERE external_id IN (FROM items($ids));

-- name: counterparties
-- As its latest record has it, or else as it was imported.
SELECT DISTINCT ON (ref) ref, coalesce(identifier, ''), '', coalesce(name, ''), coalesce(customer, '') FROM (
    SELECT counterparty, counterparty_identifier, counterparty_name, counterparty_customer, occurred_ms
    FROM stored.records
    UNION ALL
    SELECT ref, coalesce(details ->> 'label', ref), NULL, NULL, -1 FROM stored.parties WHERE kind = 'counterparty'
) known (ref, identifier, name, customer, ms)
WHERE ref IN (FROM items($refs)) ORDER BY ref, ms DESC;

-- name: owners
SELECT account, arg_max(customer, occurred_ms) FROM stored.records
WHERE account IN (FROM items($refs)) GROUP BY account;
