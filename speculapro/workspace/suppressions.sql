-- name: select
SELECT id, status, party_type, party, rule_id AS rule, starts_at, expires_at, reason, author, author_login,
       approver, approved_at, revoked_at, alerts_only, created_at, author_is_verified
FROM suppressions, LATERAL (
    SELECT CASE
        WHEN revoked_at IS NOT NULL THEN 'revoked'
        WHEN expires_at <= now() THEN 'expired'
        WHEN approved_at IS NULL THEN 'pending'
        WHEN starts_at > now() THEN 'scheduled'
        ELSE 'active'
    END AS status
) judged
WHERE workspace_id = %(workspace)s;

-- name: create
INSERT INTO suppressions (
    workspace_id, id, party_type, party, rule_id, starts_at, expires_at, reason, author, alerts_only,
    author_is_verified
)
VALUES (%(workspace)s, %(id)s, %(party_type)s, %(party)s, %(rule)s, %(starts_at)s, %(expires_at)s, %(reason)s,
        %(name)s, %(alerts_only)s, %(is_verified)s);

-- name: approve
UPDATE suppressions SET approver = %(approver)s, approved_at = now()
WHERE workspace_id = %(workspace)s AND id = %(id)s;

-- name: revoke
UPDATE suppressions SET revoked_at = now() WHERE workspace_id = %(workspace)s AND id = %(id)s;
