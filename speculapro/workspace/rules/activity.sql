-- name: count_errors
INSERT INTO rule_errors AS stored (workspace_id, hour, rule_id, version, errors, last_message)
SELECT %(workspace)s, date_trunc('hour', now()), rule_id, version, sum(errors), max(message)
FROM json_to_recordset(%(errors)s::json) AS batch (rule_id text, version integer, errors bigint, message text)
GROUP BY rule_id, version
ORDER BY rule_id, version
ON CONFLICT (workspace_id, hour, rule_id, version)
DO UPDATE SET errors = stored.errors + excluded.errors, last_message = excluded.last_message;

-- name: since
SELECT rule_id AS rule, coalesce(hits, 0) AS hits, coalesce(shadow_hits, 0) AS shadow_hits,
       coalesce(errors, 0) AS errors, last_error
FROM (
    SELECT rule_id, count(*) FILTER (WHERE NOT shadow) AS hits, count(*) FILTER (WHERE shadow) AS shadow_hits
    FROM hits
    WHERE workspace_id = %(workspace)s AND evaluated_at >= %(since)s
    GROUP BY rule_id
) hit
FULL JOIN (
    SELECT rule_id, sum(errors)::bigint AS errors,
           (array_agg('version ' || version || ': ' || last_message ORDER BY hour DESC, version DESC))[1]
               AS last_error
    FROM rule_errors
    WHERE workspace_id = %(workspace)s AND hour >= date_trunc('hour', %(since)s)
    GROUP BY rule_id
) failed USING (rule_id);
