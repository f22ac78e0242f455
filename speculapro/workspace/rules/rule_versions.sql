-- name: select
SELECT rule_id AS rule, version, format, document::text AS canonical, author, v.login AS author_login,
       v.at AS created_at, reason, approver, a.at AS approved_at, author_is_verified, pack
FROM rule_versions v LEFT JOIN rule_approvals a USING (workspace_id, rule_id, version)
WHERE workspace_id = %(workspace)s AND rule_id = coalesce(%(rule)s, rule_id) AND version = coalesce(%(version)s::bigint, version)
ORDER BY version;

-- name: deployed
SELECT rule_id AS rule, version, format, document::text AS canonical, author, v.login AS author_login,
       v.at AS created_at, reason, approver, a.at AS approved_at, author_is_verified, pack,
       version IS DISTINCT FROM active_version AS shadow
FROM rules JOIN rule_versions v USING (workspace_id, rule_id)
     JOIN rule_approvals a USING (workspace_id, rule_id, version)
WHERE workspace_id = %(workspace)s AND enabled AND version IN (active_version, shadow_version)
ORDER BY rule_id COLLATE "C", shadow;

-- name: add
WITH known AS (
    INSERT INTO rules (workspace_id, rule_id) VALUES (%(workspace)s, %(rule)s) ON CONFLICT DO NOTHING
)
INSERT INTO rule_versions (workspace_id, rule_id, version, format, document, author, reason, author_is_verified, pack)
VALUES (%(workspace)s, %(rule)s, %(version)s, %(format)s, %(document)s::json, %(name)s, %(reason)s,
        %(is_verified)s, %(pack)s);

-- name: approve
INSERT INTO rule_approvals (workspace_id, rule_id, version, approver)
VALUES (%(workspace)s, %(rule)s, %(version)s, %(approver)s)
ON CONFLICT DO NOTHING;

-- name: source
SELECT text FROM rule_sources WHERE workspace_id = %(workspace)s AND rule_id = %(rule)s AND version = %(version)s;

-- name: keep_source
INSERT INTO rule_sources (workspace_id, rule_id, version, text)
VALUES (%(workspace)s, %(rule)s, %(version)s, %(text)s)
ON CONFLICT (workspace_id, rule_id, version) DO UPDATE SET text = excluded.text;
