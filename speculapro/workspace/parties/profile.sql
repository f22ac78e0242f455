-- name: span
SELECT
    (SELECT occurred_at FROM records WHERE {kind} = %(ref)s AND workspace_id = %(workspace)s
     ORDER BY occurred_at LIMIT 1) AS oldest,
    (SELECT occurred_at FROM records WHERE {kind} = %(ref)s AND workspace_id = %(workspace)s
     ORDER BY occurred_at DESC LIMIT 1) AS newest;

-- name: accounts
SELECT DISTINCT 'account' AS kind, account AS ref FROM account_owners
WHERE customer = %(ref)s AND workspace_id = %(workspace)s AND account > '' ORDER BY ref LIMIT %(most)s;

-- name: owners
SELECT DISTINCT 'customer' AS kind, customer AS ref FROM account_owners
WHERE account = %(ref)s AND workspace_id = %(workspace)s AND account <> '' ORDER BY ref LIMIT %(most)s;
