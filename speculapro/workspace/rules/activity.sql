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
       coalesce(errors, 0) AS errors, last_error,
       coalesce(alerts_decided, 0) AS alerts_decided, coalesce(true_positives, 0) AS true_positives
FROM (
    SELECT rule_id, sum(amount) FILTER (WHERE NOT shadow)::bigint AS hits,
           sum(amount) FILTER (WHERE shadow)::bigint AS shadow_hits
    FROM (
        SELECT rule_id, shadow, count(*) AS amount FROM hits
        WHERE workspace_id = %(workspace)s AND evaluated_at >= %(since)s AND evaluated_at < %(midnight)s
          AND %(since)s < %(midnight)s
        GROUP BY rule_id, shadow
        UNION ALL
        SELECT key COLLATE "default", name = 'shadow_hits', amount FROM counts_of(%(workspace)s)
        WHERE name IN ('hits', 'shadow_hits') AND at >= %(midnight)s
    ) part_and_whole_days
    GROUP BY rule_id
) hit
FULL JOIN (
    SELECT split_part(key, ' ', 2) COLLATE "default" AS rule_id, sum(amount)::bigint AS alerts_decided,
           sum(amount) FILTER (WHERE split_part(key, ' ', 1) = 'true_positive')::bigint AS true_positives
    FROM counts_of(%(workspace)s)
    WHERE name = 'outcomes' AND split_part(key, ' ', 1) <> 'duplicate'
    GROUP BY 1
) decided USING (rule_id)
FULL JOIN (
    SELECT rule_id, sum(errors)::bigint AS errors,
           (array_agg('version ' || version || ': ' || last_message ORDER BY hour DESC, version DESC))[1]
               AS last_error
    FROM rule_errors
    WHERE workspace_id = %(workspace)s AND hour >= date_trunc('hour', %(since)s)
    GROUP BY rule_id
) failed USING (rule_id);

-- name: by_day
SELECT midnight::date AS day, coalesce(sum(amount) FILTER (WHERE name = 'hits'), 0)::bigint AS hits,
       coalesce(sum(amount) FILTER (WHERE name = 'shadow_hits'), 0)::bigint AS shadow_hits
FROM generate_series(%(since)s, %(since)s + make_interval(days => %(days)s - 1), '1 day') midnight
LEFT JOIN counts_of(%(workspace)s) ON name IN ('hits', 'shadow_hits')
    AND at >= %(since)s AND at = midnight AND key = %(rule)s
GROUP BY midnight ORDER BY midnight;
