-- name: stage
-- Row-level security refuses COPY into the table itself.
CREATE TEMPORARY TABLE piece AS SELECT {columns} FROM {table} WITH NO DATA;

-- name: copy
COPY pg_temp.piece FROM STDIN;

-- name: add_months
SELECT add_record_month(year, month) FROM (
    SELECT DISTINCT extract(year FROM occurred_at)::integer AS year, extract(month FROM occurred_at)::integer AS month
    FROM pg_temp.piece
) months;

-- name: quiet_triggers
SELECT set_config('speculapro.importing', %s, true);

-- name: insert
INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE SELECT {values} FROM pg_temp.piece;

-- name: unstage
DROP TABLE pg_temp.piece;

-- name: stored_by
-- Before every transaction of this server, and in the same order among themselves and the horizons.
least(stored_by - %(next_transaction)s, -1)

-- name: horizon
CASE WHEN horizon IS NOT NULL THEN least(horizon - %(next_transaction)s, 0) END

-- name: numbered
SELECT attname, sequence FROM pg_attribute, pg_get_serial_sequence(attrelid::regclass::text, attname) sequence
WHERE attrelid = quote_ident(%s)::regclass AND attnum > 0 AND NOT attisdropped AND sequence IS NOT NULL;

-- name: take_turn_at_sequences
SELECT pg_advisory_xact_lock(hashtextextended('sequences', 0));

-- name: move_sequence
-- Others draw numbers between nextval and setval. The margin keeps this from ever setting it back.
SELECT setval(%(sequence)s, greatest(highest, drawn + 100000))
FROM (SELECT max({column}) AS highest, nextval(%(sequence)s) AS drawn FROM {table} WHERE {key} = %(workspace)s) found
WHERE highest > drawn;
