-- name: rule_hits
SELECT rule_hits FROM alerts WHERE workspace_id = %(workspace)s AND id = %(id)s;

-- name: hits_by_rule
-- Only the IDs are sorted, and the hits then fetched one by one.
SELECT listed.* FROM (
    SELECT id, min(rank) OVER (PARTITION BY rule_id, version) AS first, rank FROM (
        SELECT id, rule_id, version, row_number() OVER (ORDER BY occurred_at, evaluated_at, position, id) AS rank
        FROM (
            SELECT id, rule_id, version, occurred_at, evaluated_at, position FROM hits
            WHERE workspace_id = %(workspace)s AND alert_id = %(alert)s
            ORDER BY evaluated_at DESC, position DESC, id DESC LIMIT %(limit)s
        ) newest
    ) ranked ORDER BY first, rank
) ordered, LATERAL ({hits} AND id = ordered.id LIMIT 1) listed
ORDER BY first, rank;
