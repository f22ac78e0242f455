CREATE TABLE api_keys (
    workspace_id uuid NOT NULL REFERENCES workspaces,
    id uuid PRIMARY KEY,
    digest bytea NOT NULL UNIQUE,  -- SHA-256 of the key, which is never stored
    prefix text NOT NULL,
    name text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    created_by text NOT NULL,
    revoked_at timestamptz
);
SELECT secure_table('api_keys', 'SELECT, INSERT, UPDATE (revoked_at)');

-- The API learns a request's workspace from its key, so it needs the digests before it has a workspace.
CREATE POLICY owner_reads_all ON api_keys FOR SELECT TO CURRENT_USER USING (true);
CREATE FUNCTION live_api_keys() RETURNS TABLE (digest bytea, workspace_id uuid, workspace_name text)
LANGUAGE sql STABLE SECURITY DEFINER
BEGIN ATOMIC
    SELECT k.digest, w.id, w.name FROM api_keys k JOIN workspaces w ON w.id = k.workspace_id
    WHERE k.revoked_at IS NULL;
END;
REVOKE ALL ON FUNCTION live_api_keys FROM PUBLIC;
GRANT EXECUTE ON FUNCTION live_api_keys TO speculapro_app, speculapro_system;

-- What each real-time decision answered, so that a retry gets the same whatever has changed since.
CREATE TABLE decisions (
    workspace_id uuid NOT NULL,
    decided_at timestamptz NOT NULL DEFAULT now(),
    content bigint NOT NULL,
    external_id text COLLATE "C" NOT NULL,
    direction text COLLATE "C" NOT NULL,
    answer json NOT NULL,
    PRIMARY KEY (external_id, direction, workspace_id)
);
SELECT secure_table('decisions', 'SELECT, INSERT');
