-- name: records
-- Each payment and account event as it stands now. Absent values are null.
CREATE TABLE stored.records (
    external_id VARCHAR, direction VARCHAR, occurred_ms BIGINT, customer VARCHAR, type VARCHAR, status VARCHAR,
    amount_minor BIGINT, counterparty VARCHAR, counterparty_identifier VARCHAR, counterparty_customer VARCHAR,
    backfill BOOLEAN, account VARCHAR, channel VARCHAR, original_amount VARCHAR, currency VARCHAR,
    counterparty_provider VARCHAR, counterparty_name VARCHAR, device VARCHAR, ip VARCHAR, country VARCHAR,
    lat DOUBLE, lon DOUBLE, attributes VARCHAR,
    gross_minor BIGINT  -- of a payment that has changed, its amount before reversals
);

-- name: parties
-- `details` is what was imported, as JSON.
CREATE TABLE stored.parties (kind VARCHAR, ref VARCHAR, first_seen_ms BIGINT, details VARCHAR);

-- name: clock
-- A run that is made up, a story and a backtest all ask about another time than the present.
CREATE TEMP MACRO now() AS getvariable('until')::TIMESTAMPTZ;
CREATE TEMP MACRO lookback_start() AS getvariable('since')::TIMESTAMPTZ;
CREATE TEMP MACRO get_current_timestamp() AS now();
CREATE TEMP MACRO transaction_timestamp() AS now();
CREATE TEMP MACRO current_localtimestamp() AS now()::TIMESTAMP;
CREATE TEMP MACRO get_current_time() AS now()::TIMETZ;
CREATE TEMP MACRO current_localtime() AS now()::TIMESTAMP::TIME;
CREATE TEMP MACRO age(born) AS system.main.age(now()::DATE::TIMESTAMP, born::TIMESTAMP),
    (later, earlier) AS system.main.age(later, earlier);
CREATE TEMP MACRO today() AS now()::DATE;
CREATE TEMP MACRO "current_date"() AS now()::DATE;
CREATE TEMP MACRO ago(span) AS now() - span::INTERVAL;
CREATE TEMP MACRO instant(ms) AS make_timestamptz(ms * 1000);

-- name: views
-- A record on the line between two lookbacks is in only one of them.
CREATE TEMP VIEW in_lookback AS
SELECT * FROM stored.records WHERE occurred_ms > epoch_ms(lookback_start()) AND occurred_ms <= epoch_ms(now());

CREATE TEMP VIEW transactions AS
SELECT external_id, direction, instant(occurred_ms) AS occurred_at, customer, account, type, channel, status,
    (amount_minor * {minor_unit})::DECIMAL(18, {exponent}) AS amount, original_amount::DOUBLE AS original_amount, currency,
    counterparty, counterparty_identifier, counterparty_provider, counterparty_name, counterparty_customer,
    device, ip, country, lat, lon, coalesce(attributes, '{}')::JSON AS attributes, backfill
FROM in_lookback WHERE direction <> 'event' AND status IN ({statuses});

CREATE TEMP VIEW events AS
SELECT external_id, instant(occurred_ms) AS occurred_at, customer, account, type, channel, device, ip, country,
    lat, lon, coalesce(attributes, '{}')::JSON AS attributes, backfill
FROM in_lookback WHERE direction = 'event';

CREATE TEMP VIEW parties AS
SELECT kind, ref, details IS NULL AS is_placeholder, instant(first_seen_ms) AS first_seen_at, known.opened_at,
    coalesce(known.name, '') AS name, coalesce(known.segment, '') AS segment, known.birth_date,
    coalesce(known.nationality, '') AS nationality, coalesce(known.risk_rating, '') AS risk_rating,
    coalesce(known.kyc_level, '') AS kyc_level,
    list_sort(list_distinct([
        d.name FOR d IN coalesce(known.designations, [])
        IF coalesce(d.starts_at <= now(), true) AND coalesce(now() < d.ends_at, true)
    ])) AS designations,
    coalesce(known.attributes, '{}') AS attributes
FROM (
    SELECT *, from_json(details, '{
        "name": "VARCHAR", "segment": "VARCHAR", "birth_date": "DATE", "nationality": "VARCHAR",
        "risk_rating": "VARCHAR", "kyc_level": "VARCHAR", "opened_at": "TIMESTAMPTZ", "attributes": "JSON",
        "designations": [{"name": "VARCHAR", "starts_at": "TIMESTAMPTZ", "ends_at": "TIMESTAMPTZ"}]
    }') AS known
    FROM stored.parties WHERE details IS NOT NULL OR first_seen_ms <= epoch_ms(now())
);
