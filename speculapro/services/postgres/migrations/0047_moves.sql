-- Empty unless the workspace was imported. See records/fingerprint.py.
ALTER TABLE workspaces ADD COLUMN wrapped_device_key bytea NOT NULL DEFAULT '';
-- Its `*` was spelled out when it was made.
CREATE OR REPLACE FUNCTION find_workspace(wanted text) RETURNS SETOF workspaces
LANGUAGE sql STABLE SECURITY DEFINER
BEGIN ATOMIC
    SELECT * FROM workspaces WHERE name = wanted;
END;

-- Imports and deletions. While one is unfinished its workspace has no row in `workspaces`, so nothing serves it.
-- A finished deletion stays, since the workspace's own audit log is gone.
CREATE TABLE moves (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    kind text NOT NULL CHECK (kind IN ('import', 'delete')),
    workspace uuid NOT NULL,
    name text NOT NULL,
    generation integer NOT NULL,
    export text NOT NULL,  -- the digest of an import's manifest
    files_done integer NOT NULL DEFAULT 0,
    actor text NOT NULL,
    reason text NOT NULL,
    login text NOT NULL DEFAULT session_user,
    started_at timestamptz NOT NULL DEFAULT now(),
    finished_at timestamptz
);
GRANT SELECT ON moves TO speculapro_system;

CREATE FUNCTION unfinished_move(wanted text) RETURNS text LANGUAGE sql STABLE SECURITY DEFINER
BEGIN ATOMIC
    SELECT kind FROM moves WHERE name = wanted AND finished_at IS NULL;
END;
REVOKE ALL ON FUNCTION unfinished_move FROM PUBLIC;
GRANT EXECUTE ON FUNCTION unfinished_move TO speculapro_app, speculapro_system;

-- An import brings the rows that triggers wrote at the source, and their stamps. Disabling a trigger would lock
-- every workspace out of its table, so each trigger on INSERT says WHEN (NOT is_importing()).
-- Anyone can change the setting, but only the tables' owner may truncate.
CREATE FUNCTION is_importing() RETURNS boolean LANGUAGE sql STABLE
RETURN coalesce(current_setting('speculapro.importing', true) = 'on', false)
    AND has_table_privilege('workspaces'::regclass, 'TRUNCATE');

CREATE OR REPLACE FUNCTION make_append_only(target regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM secure_table(target, 'SELECT, INSERT');
    EXECUTE format(
        'CREATE TRIGGER stamp_login BEFORE INSERT ON %s FOR EACH ROW WHEN (NOT is_importing())'
        ' EXECUTE FUNCTION stamp_login()', target);
    EXECUTE format(
        'CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON %s EXECUTE FUNCTION refuse_change()',
        target);
END $$;

DO $$
DECLARE
    definition text;
BEGIN
    FOR definition IN
        SELECT pg_get_triggerdef(t.oid) FROM pg_trigger t
        JOIN pg_class c ON c.oid = tgrelid AND relnamespace = current_schema()::regnamespace
        JOIN pg_attribute ON attrelid = tgrelid AND attname = 'workspace_id'
        WHERE NOT tgisinternal AND tgparentid = 0 AND tgtype & 4 <> 0  -- on INSERT
    LOOP
        EXECUTE regexp_replace(
            CASE WHEN strpos(definition, ' WHEN (') > 0
                THEN regexp_replace(definition, ' WHEN \(', ' WHEN (NOT is_importing() AND ')
                ELSE replace(definition, ' EXECUTE FUNCTION ', ' WHEN (NOT is_importing()) EXECUTE FUNCTION ')
            END,
            '^CREATE', 'CREATE OR REPLACE');
    END LOOP;
END $$;
