-- name: select
-- A JSON operator would refuse a document with \u0000 anywhere in it.
SELECT rule_id AS rule, enabled, active_version AS active, shadow_version AS shadow, disable_asked_by, disable_asker,
       (SELECT max(version) FROM rule_versions v
        WHERE v.workspace_id = r.workspace_id AND v.rule_id = r.rule_id) AS latest,
       (SELECT substring(document::text FROM '"severity":"(\w+)"') FROM rule_versions v
        WHERE (v.workspace_id, v.rule_id, version) = (r.workspace_id, r.rule_id, active_version)) AS severity
FROM rules r
WHERE workspace_id = %(workspace)s AND rule_id = coalesce(%(rule)s, rule_id)
ORDER BY rule_id COLLATE "C";

-- name: store
UPDATE rules
SET enabled = %(enabled)s, active_version = %(active)s, shadow_version = %(shadow)s,
    disable_asked_by = %(disable_asked_by)s, disable_asker = %(disable_asker)s::json
WHERE workspace_id = %(workspace)s AND rule_id = %(rule)s;
