-- name: newest
SELECT occurred_at, direction, coalesce(new_status, status) AS status,
    coalesce(new_minor, amount_minor) AS amount_minor, customer, counterparty, device, reversed_minor
FROM records {latest}
WHERE {kind} = %(ref)s AND workspace_id = %(workspace)s AND occurred_at BETWEEN %(since)s AND %(until)s
ORDER BY occurred_at DESC LIMIT %(most)s;

-- name: forbid_sorting
-- In a workspace that is newer than its statistics, the planner expects one row, and would read all to sort them.
SET LOCAL enable_sort = off;

-- name: sharers
-- Steps from one customer of a device to the next, however many records each has. Were the device compared
-- with =, the planner could take the index of customers for the order, and read every record.
SELECT ARRAY(
    WITH RECURSIVE users (customer) AS (
        SELECT '' COLLATE "C"
        UNION ALL
        SELECT following.customer FROM users, LATERAL (
            SELECT customer FROM records
            WHERE (device, customer) > (wanted.device, users.customer) AND device <= wanted.device
                AND workspace_id = %(workspace)s
            ORDER BY device, customer LIMIT 1
        ) following
    )
    SELECT customer FROM users WHERE customer <> ALL (own || ''::text) LIMIT %(most)s
) AS customers
FROM ROWS FROM (json_to_recordset(%(wanted)s::json) AS (device text, own text[])) WITH ORDINALITY wanted (device, own, place)
ORDER BY place;
