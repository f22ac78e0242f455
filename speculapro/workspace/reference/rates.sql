-- name: all
SELECT currency, day, rate FROM rates WHERE workspace_id = %(workspace)s;

-- name: set
INSERT INTO rates (workspace_id, currency, day, rate)
SELECT %(workspace)s, currency, day, rate FROM json_populate_recordset(NULL::rates, %(rates)s::json)
ON CONFLICT (workspace_id, currency, day) DO UPDATE SET rate = excluded.rate;

-- name: remove
DELETE FROM rates WHERE workspace_id = %(workspace)s AND currency = %(currency)s AND day = %(day)s
RETURNING currency, day, rate;
