GRANT SELECT ON schema_migrations TO speculapro_app, speculapro_system;

CREATE TABLE installation (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    hash_key_digest bytea NOT NULL
);
GRANT SELECT, INSERT ON installation TO speculapro_app, speculapro_system;

-- Once a transaction that set it has ended, the setting reads '' and not NULL.
CREATE FUNCTION current_workspace() RETURNS uuid LANGUAGE sql STABLE
RETURN nullif(current_setting('speculapro.workspace_id', true), '')::uuid;

-- Every table with a workspace_id goes through this. The arguments are lists of privileges, or ''.
CREATE FUNCTION secure_table(target regclass, app text, system text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', target);
    EXECUTE format('CREATE POLICY own_workspace ON %s USING (workspace_id = current_workspace())', target);
    IF app <> '' THEN
        EXECUTE format('GRANT %s ON %s TO speculapro_app', app, target);
    END IF;
    IF system <> '' THEN
        EXECUTE format('GRANT %s ON %s TO speculapro_system', system, target);
    END IF;
END $$;
REVOKE ALL ON FUNCTION secure_table FROM PUBLIC;

-- The system role may do whatever the application role may, in every workspace.
CREATE FUNCTION secure_table(target regclass, privileges text) RETURNS void LANGUAGE sql
RETURN secure_table(target, privileges, privileges);
REVOKE ALL ON FUNCTION secure_table(regclass, text) FROM PUBLIC;

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE insufficient_privilege USING MESSAGE = format('%s is append-only', TG_TABLE_NAME);
END $$;

-- `--as` is a claim; the login is a fact, so the server writes it.
CREATE FUNCTION stamp_login() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.login := session_user;
    NEW.at := clock_timestamp();
    RETURN NEW;
END $$;

-- For tables that record who did something: they need `login` and `at` columns.
CREATE FUNCTION make_append_only(target regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM secure_table(target, 'SELECT, INSERT');
    EXECUTE format(
        'CREATE TRIGGER stamp_login BEFORE INSERT ON %s FOR EACH ROW EXECUTE FUNCTION stamp_login()', target);
    EXECUTE format(
        'CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON %s EXECUTE FUNCTION refuse_change()',
        target);
END $$;
REVOKE ALL ON FUNCTION make_append_only FROM PUBLIC;

CREATE TABLE workspaces (
    id uuid PRIMARY KEY,
    name text NOT NULL UNIQUE,
    currency text NOT NULL,
    exponent smallint NOT NULL,
    timezone text NOT NULL,
    country text NOT NULL,
    counterparty_key text NOT NULL CHECK (counterparty_key IN ('full', 'identifier')),
    four_eyes boolean NOT NULL,
    generation integer NOT NULL DEFAULT 1,
    sla_hours jsonb NOT NULL DEFAULT '{"critical": 4, "high": 24, "medium": 72, "low": 168}',
    -- Workers reload what they cache when these move.
    setup_revision bigint NOT NULL DEFAULT 0,
    parties_revision bigint NOT NULL DEFAULT 0,
    has_imported_counterparties boolean NOT NULL DEFAULT false,
    created_at timestamptz NOT NULL DEFAULT now()
);
-- Not forced, so that find_workspace, which runs as the owner, can turn a name into an ID.
ALTER TABLE workspaces ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_workspace ON workspaces USING (id = current_workspace());
-- The other columns give stored tallies their meaning, and never change.
GRANT SELECT, INSERT, UPDATE (generation, sla_hours, setup_revision, parties_revision, has_imported_counterparties)
ON workspaces TO speculapro_app, speculapro_system;

CREATE FUNCTION find_workspace(wanted text) RETURNS SETOF workspaces LANGUAGE sql STABLE SECURITY DEFINER
BEGIN ATOMIC
    SELECT * FROM workspaces WHERE name = wanted;
END;
REVOKE ALL ON FUNCTION find_workspace FROM PUBLIC;
GRANT EXECUTE ON FUNCTION find_workspace TO speculapro_app, speculapro_system;

CREATE TABLE audit_log (
    workspace_id uuid NOT NULL,
    id bigint GENERATED ALWAYS AS IDENTITY,
    at timestamptz NOT NULL,
    actor text NOT NULL,
    os_user text NOT NULL,
    host text NOT NULL,
    login text NOT NULL,
    action text NOT NULL,
    target text NOT NULL,
    reason text NOT NULL,
    before json,
    after json,
    PRIMARY KEY (workspace_id, id)
);
SELECT make_append_only('audit_log');
