-- name: attempt
UPDATE users SET attempted_at = now(),
    attempts = CASE WHEN attempted_at > now() - make_interval(secs => %(locked_s)s) THEN attempts + 1 ELSE 1 END
WHERE workspace_id = %(workspace)s AND email = %(email)s AND password_hash IS NOT NULL
  AND (attempts < %(most)s OR attempted_at <= now() - make_interval(secs => %(locked_s)s))
RETURNING password_hash, attempts;

-- name: admit
UPDATE users SET signed_in_at = now(), oidc_subject = coalesce(oidc_subject, %(subject)s),
    attempts = CASE WHEN password_hash = %(password_hash)s THEN 0 ELSE attempts END
WHERE workspace_id = %(workspace)s AND email = %(email)s AND disabled_at IS NULL
  AND (password_hash = %(password_hash)s OR coalesce(oidc_subject, %(subject)s) = %(subject)s);

-- name: start
WITH expired AS (
    DELETE FROM sessions WHERE workspace_id = %(workspace)s AND email = %(email)s
      AND started_at < now() - make_interval(secs => %(total_s)s)
)
INSERT INTO sessions (workspace_id, digest, email) VALUES (%(workspace)s, %(digest)s, %(email)s);

-- name: resume
-- The time of the last request is written only now and then, so that most pages write nothing.
WITH live AS (
    SELECT email, roles, seen_at FROM sessions JOIN users USING (workspace_id, email)
    WHERE workspace_id = %(workspace)s AND digest = %(digest)s AND disabled_at IS NULL
      AND seen_at > now() - make_interval(secs => %(idle_s)s)
      AND started_at > now() - make_interval(secs => %(total_s)s)
), seen AS (
    UPDATE sessions SET seen_at = now() FROM live
    WHERE workspace_id = %(workspace)s AND digest = %(digest)s
      AND live.seen_at < now() - make_interval(secs => %(idle_s)s / 60)
)
SELECT email, roles FROM live;

-- name: workspaces
SELECT * FROM workspaces_of_session(%s);

-- name: end
DELETE FROM sessions WHERE workspace_id = %(workspace)s AND digest = %(digest)s;

-- name: change_password
UPDATE users SET password_hash = %(new)s, attempts = 0
WHERE workspace_id = %(workspace)s AND email = %(email)s AND password_hash = %(old)s;

-- name: end_others
DELETE FROM sessions WHERE workspace_id = %(workspace)s AND email = %(email)s AND digest <> %(digest)s;
