-- name: edges
-- A party's name starts with c for a customer, and with x for any other counterparty.
CREATE TEMP VIEW sides AS
SELECT rowid AS row, *, coalesce('c' || counterparty_customer, 'x' || counterparty) AS other, 'c' || customer AS own
FROM stored.records WHERE direction IN ('in', 'out') AND status <> 'reversal';

-- The two records of a transfer share an ID, unless one of them says that it is with another customer.
CREATE TEMP TABLE pairs AS
SELECT sent.row AS out_row, got.row AS in_row FROM sides sent JOIN sides got USING (external_id)
WHERE sent.direction = 'out' AND got.direction = 'in'
    AND coalesce(sent.counterparty_customer = got.customer, true)
    AND coalesce(got.counterparty_customer = sent.customer, true);

-- Or they have an ID each, and agree on the customers, the second and the amount.
INSERT INTO pairs
WITH alone AS NOT MATERIALIZED (
    SELECT row, direction, external_id, occurred_ms // 1000 AS second, coalesce(gross_minor, amount_minor) AS amount,
        if(direction = 'out', customer, counterparty_customer) AS payer,
        if(direction = 'out', counterparty_customer, customer) AS payee
    FROM sides WHERE counterparty_customer IS NOT NULL
), got AS MATERIALIZED (
    SELECT *, row_number() OVER (PARTITION BY payer, payee, second, amount ORDER BY external_id) AS nth
    FROM alone WHERE direction = 'in' AND row NOT IN (SELECT in_row FROM pairs)
), sent AS (
    SELECT *, row_number() OVER (PARTITION BY payer, payee, second, amount ORDER BY external_id) AS nth
    FROM alone SEMI JOIN got USING (payer, payee, second, amount)
    WHERE direction = 'out' AND row NOT IN (SELECT out_row FROM pairs)
)
SELECT sent.row, got.row FROM sent JOIN got USING (payer, payee, second, amount, nth);

CREATE TEMP TABLE names AS
SELECT (row_number() OVER () - 1)::INTEGER AS party, name FROM (
    SELECT own AS name FROM sides UNION SELECT other FROM sides WHERE other IS NOT NULL
);

-- name: sides
SELECT row, direction = 'out' AS is_out, own.party AS own, coalesce(other.party, -1) AS other, occurred_ms AS ms,
    amount_minor, status = 'completed' AS is_completed, status IN ('completed', 'pending') AS is_money,
    -- Rows are numbered as they were read, so equal times need an order that is the same in every run.
    occurred_ms::UBIGINT * 65536 + (hash(external_id) & 65535) AS turn
FROM sides JOIN names own ON own.name = sides.own LEFT JOIN names other ON other.name = sides.other;

-- name: pairs
FROM pairs;

-- name: count_parties
SELECT count(*) AS parties, (SELECT coalesce(max(rowid) + 1, 0) FROM stored.records) AS rows FROM names;

-- name: rows_of_types
SELECT rowid AS row FROM stored.records WHERE list_contains($types, type);

-- name: parties_of_segments
WITH skipped AS (SELECT kind, ref FROM stored.parties WHERE list_contains($segments, details ->> 'segment'))
SELECT party FROM names WHERE name IN (
    SELECT if(kind = 'counterparty', 'x', 'c') || ref FROM skipped WHERE kind <> 'account' OR $wallets
);

-- name: names
SELECT party, name FROM names WHERE party IN (SELECT party FROM wanted);
