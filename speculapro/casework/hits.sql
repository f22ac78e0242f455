-- name: list
SELECT *, rule_id AS rule, suppression_id AS suppression, alert_id AS alert,
       CASE WHEN external_id IS NULL THEN (
           SELECT json_agg(each ORDER BY position) FROM hit_transactions each
           WHERE hit_id = hits.id AND workspace_id = hits.workspace_id
       ) END AS several
FROM hits WHERE workspace_id = %(workspace)s;

-- name: has_transaction
external_id = %(external_id)s
OR id = ANY(ARRAY(SELECT hit_id FROM hit_transactions WHERE external_id = %(external_id)s))
