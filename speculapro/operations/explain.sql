-- name: record
SELECT {columns} FROM {versions}
WHERE workspace_id = %(workspace)s AND customer = %(customer)s AND (occurred_at = %(occurred_at)s OR %(update)s > 0)
  AND external_id = %(external_id)s AND direction = %(direction)s AND number <= %(update)s
ORDER BY number;
