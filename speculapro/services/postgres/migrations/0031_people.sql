-- A person has a row, and a password, in each of their workspaces. So one workspace's admin can never
-- open another's door.
CREATE TABLE users (
    workspace_id uuid NOT NULL REFERENCES workspaces,
    email text COLLATE "C" NOT NULL,  -- in lower case
    roles text[] NOT NULL,
    password_hash text,  -- Argon2; NULL for someone who only comes through OpenID Connect
    oidc_subject text,  -- the issuer and subject that first signed in with this address
    attempts integer NOT NULL DEFAULT 0,  -- at the password, since the last that was right
    attempted_at timestamptz,
    signed_in_at timestamptz,
    created_at timestamptz NOT NULL DEFAULT now(),
    disabled_at timestamptz,
    PRIMARY KEY (workspace_id, email)
);
CREATE INDEX users_by_email ON users (email);
SELECT secure_table('users', 'SELECT, INSERT, UPDATE');

-- One sign-in makes a row for each workspace that it opened.
CREATE TABLE sessions (
    workspace_id uuid NOT NULL,
    digest bytea NOT NULL,  -- SHA-256 of the cookie, which is never stored
    email text COLLATE "C" NOT NULL,
    started_at timestamptz NOT NULL DEFAULT now(),
    seen_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (digest, workspace_id),
    FOREIGN KEY (workspace_id, email) REFERENCES users
);
CREATE INDEX sessions_by_user ON sessions (workspace_id, email);
SELECT secure_table('sessions', 'SELECT, INSERT, UPDATE (seen_at), DELETE');

ALTER TABLE api_keys ADD COLUMN email text COLLATE "C";  -- of the user that it acts as

-- A request learns its workspace from an address, a cookie or a key. These give only workspaces' names.
CREATE POLICY owner_reads_all ON users FOR SELECT TO CURRENT_USER USING (true);
CREATE POLICY owner_reads_all ON sessions FOR SELECT TO CURRENT_USER USING (true);
CREATE FUNCTION workspaces_of_user(wanted text) RETURNS SETOF text LANGUAGE sql STABLE SECURITY DEFINER
BEGIN ATOMIC
    SELECT name FROM users JOIN workspaces ON id = workspace_id
    WHERE email = wanted AND disabled_at IS NULL ORDER BY users.created_at;
END;
CREATE FUNCTION workspaces_of_session(wanted bytea) RETURNS SETOF text LANGUAGE sql STABLE SECURITY DEFINER
BEGIN ATOMIC
    SELECT name FROM sessions JOIN workspaces ON id = workspace_id WHERE digest = wanted ORDER BY name;
END;
CREATE FUNCTION workspace_of_key(wanted bytea) RETURNS text LANGUAGE sql STABLE SECURITY DEFINER
BEGIN ATOMIC
    SELECT w.name FROM api_keys k JOIN workspaces w ON w.id = k.workspace_id
    WHERE k.digest = wanted AND k.revoked_at IS NULL;
END;
REVOKE ALL ON FUNCTION workspaces_of_user, workspaces_of_session, workspace_of_key FROM PUBLIC;
GRANT EXECUTE ON FUNCTION workspaces_of_user, workspaces_of_session, workspace_of_key
TO speculapro_app, speculapro_system;

-- No role may send payments, so a user's key does not open the ingest API.
CREATE OR REPLACE FUNCTION live_api_keys() RETURNS TABLE (digest bytea, workspace_id uuid, workspace_name text)
LANGUAGE sql STABLE SECURITY DEFINER
BEGIN ATOMIC
    SELECT k.digest, w.id, w.name FROM api_keys k JOIN workspaces w ON w.id = k.workspace_id
    WHERE k.revoked_at IS NULL AND k.email IS NULL;
END;

ALTER TABLE workspaces
    ADD COLUMN second_person_closes boolean NOT NULL DEFAULT false,
    ADD COLUMN requires_sign_in boolean NOT NULL DEFAULT false;
GRANT UPDATE (second_person_closes, requires_sign_in) ON workspaces TO speculapro_app, speculapro_system;
-- Its `*` was spelled out when it was made.
CREATE OR REPLACE FUNCTION find_workspace(wanted text) RETURNS SETOF workspaces
LANGUAGE sql STABLE SECURITY DEFINER
BEGIN ATOMIC
    SELECT * FROM workspaces WHERE name = wanted;
END;

ALTER TABLE audit_log ADD COLUMN is_verified boolean NOT NULL DEFAULT false;
ALTER TABLE case_events ADD COLUMN is_verified boolean NOT NULL DEFAULT false;
CREATE INDEX audit_log_by_actor ON audit_log (workspace_id, actor, id);

-- Console workers have only the application's login, and report as the others do.
CREATE FUNCTION report_console(host_name text, process integer, said json) RETURNS void LANGUAGE sql SECURITY DEFINER
BEGIN ATOMIC
    DELETE FROM worker_reports WHERE (role, host, pid) = ('console', host_name, process);
    INSERT INTO worker_reports SELECT 'console', host_name, process, now(), said WHERE said IS NOT NULL;
END;
REVOKE ALL ON FUNCTION report_console FROM PUBLIC;
GRANT EXECUTE ON FUNCTION report_console TO speculapro_app, speculapro_system;
