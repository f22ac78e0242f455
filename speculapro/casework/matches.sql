-- name: clear
-- An alert may have a million hits, so they are read only if one of its rules screens.
INSERT INTO cleared_matches
SELECT DISTINCT %(workspace)s, %(alert)s, value ->> 'mark' FROM hits, json_each(inputs)
WHERE workspace_id = %(workspace)s AND alert_id = %(alert)s AND starts_with(key, %(label)s)
    AND value ->> 'mark' IS NOT NULL
    AND EXISTS (
        SELECT FROM alerts WHERE workspace_id = %(workspace)s AND id = %(alert)s AND rules && (%(built_in)s::text || ARRAY(
            SELECT rule_id FROM rule_versions
            WHERE workspace_id = %(workspace)s AND strpos(document::text, 'screen') > 0
        ))
    )
ON CONFLICT DO NOTHING;

-- name: withdraw
DELETE FROM cleared_matches WHERE workspace_id = %(workspace)s AND alert_id = %(alert)s;
