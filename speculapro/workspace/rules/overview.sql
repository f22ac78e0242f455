-- name: rules
-- A rule is described by its active version, or else its shadow, or else its latest.
SELECT rule_id AS rule, enabled, active_version AS active, shadow_version AS shadow, latest, disable_asked_by,
       (SELECT document::text FROM rule_versions
        WHERE (workspace_id, rule_id, version)
            = (r.workspace_id, r.rule_id, coalesce(active_version, shadow_version, latest))) AS document,
       NOT EXISTS (SELECT FROM rule_approvals
                   WHERE (workspace_id, rule_id, version) = (r.workspace_id, r.rule_id, latest)) AS awaits_approval
FROM rules r, LATERAL (
    SELECT max(version) AS latest FROM rule_versions WHERE workspace_id = r.workspace_id AND rule_id = r.rule_id
) newest
WHERE workspace_id = %(workspace)s
ORDER BY rule_id COLLATE "C";

-- name: traits
SELECT owner, field, value FROM traits WHERE workspace_id = %(workspace)s;
