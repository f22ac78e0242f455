-- name: read
SELECT key, at, sum(amount)::bigint AS amount FROM counts_of(%(workspace)s) WHERE name = %(name)s
GROUP BY at, key HAVING sum(amount) <> 0 ORDER BY at, key;
