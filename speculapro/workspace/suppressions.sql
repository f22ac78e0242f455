-- name: select
SELECT id, status, party_type, party, rule_id AS rule, starts_at, expires_at, reason, author, author_login,
       approver, approved_at, revoked_at, alerts_only
FROM suppressions, LATERAL (
    SELECT CASE
        WHEN revoked_at IS NOT NULL THEN 'revoked'
        WHEN expires_at <= now() THEN 'expired'
        WHEN approved_at IS NULL THEN 'pending'
        WHEN starts_at > now() THEN 'scheduled'
        ELSE 'active'
    END AS status
) judged
WHERE workspace_id = %(workspace)s
  AND id = coalesce(%(id)s, id)
  AND (%(statuses)s::text[] IS NULL OR status = ANY(%(statuses)s::text[]))
ORDER BY created_at, id;

-- name: create
INSERT INTO suppressions (
    workspace_id, id, party_type, party, rule_id, starts_at, expires_at, reason, author, alerts_only
)
VALUES (%(workspace)s, %(id)s, %(party_type)s, %(party)s, %(rule)s, %(starts_at)s, %(expires_at)s, %(reason)s,
        %(author)s, %(alerts_only)s);

-- name: approve
UPDATE suppressions SET approver = %(approver)s, approved_at = now()
WHERE workspace_id = %(workspace)s AND id = %(id)s;

-- name: revoke
UPDATE suppressions SET revoked_at = now() WHERE workspace_id = %(workspace)s AND id = %(id)s;
