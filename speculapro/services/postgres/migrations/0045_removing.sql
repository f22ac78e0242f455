-- Retention, erasure and the deletion of a workspace say so first. Only the tables' owner has the privilege
-- to get this far, so the setting gives nobody else anything.
CREATE OR REPLACE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP <> 'TRUNCATE' AND current_setting('speculapro.removing', true) = 'on' THEN
        RETURN NULL;
    END IF;
    RAISE insufficient_privilege USING MESSAGE = format('%s is append-only', TG_TABLE_NAME);
END $$;

CREATE TABLE holds (
    workspace_id uuid NOT NULL REFERENCES workspaces,
    id uuid NOT NULL,
    customer text COLLATE "C" NOT NULL,
    reason text NOT NULL,
    placed_by text NOT NULL,
    placed_at timestamptz NOT NULL DEFAULT now(),
    released_by text,
    released_at timestamptz,
    PRIMARY KEY (workspace_id, id)
);
SELECT secure_table('holds', 'SELECT, INSERT, UPDATE (released_by, released_at)');

CREATE TABLE retention_periods (
    workspace_id uuid PRIMARY KEY REFERENCES workspaces,
    -- Such as 5y or 400d. NULL keeps them for ever.
    records text,
    hits text,
    cases text,
    archive text,
    due_at timestamptz,  -- of the next pass; NULL if no period is set
    removing jsonb NOT NULL DEFAULT '{}',  -- by table, how many rows the pass in hand has removed
    removed jsonb NOT NULL DEFAULT '{}',  -- the same of the last pass that ended
    finished_at timestamptz,
    error text,
    complete_since timestamptz  -- nothing later than this has been removed
);
SELECT secure_table('retention_periods', 'SELECT, INSERT, UPDATE');

CREATE TABLE erasures (
    workspace_id uuid NOT NULL REFERENCES workspaces,
    id uuid NOT NULL,
    customer text COLLATE "C",  -- NULL once they are erased
    reason text NOT NULL,
    asked_by text NOT NULL,
    asker_is_verified boolean NOT NULL,
    asked_at timestamptz NOT NULL DEFAULT now(),
    status text NOT NULL DEFAULT 'waiting' CHECK (status IN ('waiting', 'done', 'refused')),
    attempts integer NOT NULL DEFAULT 0,  -- that may have reached Redis
    finished_at timestamptz,
    error text,
    removed json NOT NULL DEFAULT '{}',
    changed json NOT NULL DEFAULT '{}',
    remains text[] NOT NULL DEFAULT '{}',
    PRIMARY KEY (workspace_id, id)
);
CREATE UNIQUE INDEX erasures_one_waiting ON erasures (workspace_id, customer) WHERE status = 'waiting';
SELECT secure_table('erasures', app => 'SELECT, INSERT', system => 'SELECT, INSERT, UPDATE');

-- So that a pass which has nothing to remove reads next to nothing.
CREATE INDEX record_ids_by_arrival ON record_ids USING brin (received_ms) WITH (autosummarize = on);
CREATE INDEX decisions_by_time ON decisions USING brin (decided_at) WITH (autosummarize = on);
CREATE INDEX feed_by_time ON feed USING brin (at) WITH (autosummarize = on);

-- Stands in `finding_marks` for a screening hit that has been removed. Its end lets an erasure find it.
CREATE FUNCTION expired_mark(hit uuid, subject text) RETURNS bytea LANGUAGE sql STABLE
RETURN uuid_send(hit) || substring(sha256(convert_to(subject, 'UTF8')) FOR 8);

-- No service's login can delete or edit evidence. It goes through these two, which act only on the session's
-- workspace, and only once someone has set a period or asked for an erasure: both are in the audit log.
CREATE FUNCTION is_erasing() RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM erasures WHERE workspace_id = current_workspace() AND status = 'waiting');

CREATE FUNCTION remove_rows(target regclass, places tid[]) RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    touched bigint;
BEGIN
    IF target IN ('audit_log', 'rule_versions', 'rule_approvals') OR NOT (is_erasing() OR EXISTS (
        SELECT FROM retention_periods WHERE workspace_id = current_workspace() AND due_at IS NOT NULL
    )) THEN
        RAISE insufficient_privilege USING MESSAGE = format('nothing allows the removal of rows of %s', target);
    END IF;
    PERFORM set_config('speculapro.removing', 'on', true);
    EXECUTE format('DELETE FROM ONLY %s WHERE ctid = ANY($1) AND workspace_id = current_workspace()', target)
    USING places;
    GET DIAGNOSTICS touched = ROW_COUNT;
    PERFORM set_config('speculapro.removing', '', true);
    RETURN touched;
END $$;

-- `revised` has an object for each place, with these columns.
CREATE FUNCTION rewrite_rows(target regclass, places tid[], columns text[], revised json) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    listed text := (SELECT string_agg(quote_ident(name), ', ') FROM unnest(columns) name);
    touched bigint;
BEGIN
    IF NOT is_erasing() OR target IN ('rule_versions', 'rule_approvals') OR 'workspace_id' = ANY(columns)
        OR target = 'audit_log'::regclass AND NOT columns <@ '{target, reason, before, after}'
    THEN
        RAISE insufficient_privilege USING MESSAGE = format('nothing allows this change to %s', target);
    END IF;
    PERFORM set_config('speculapro.removing', 'on', true);
    EXECUTE format(
        'UPDATE ONLY %1$s stored SET (%2$s) = (SELECT %2$s FROM json_populate_record(NULL::%1$s, given.fields))
        FROM ROWS FROM (unnest($1), json_array_elements($2)) given (place, fields)
        WHERE stored.ctid = ANY($1) AND stored.ctid = given.place AND stored.workspace_id = current_workspace()',
        target, listed)
    USING places, revised;
    GET DIAGNOSTICS touched = ROW_COUNT;
    PERFORM set_config('speculapro.removing', '', true);
    RETURN touched;
END $$;

DO $$ BEGIN
    EXECUTE format('ALTER FUNCTION remove_rows SET search_path = %I, pg_temp', current_schema());
    EXECUTE format('ALTER FUNCTION rewrite_rows SET search_path = %I, pg_temp', current_schema());
END $$;
REVOKE ALL ON FUNCTION remove_rows, rewrite_rows FROM PUBLIC;
GRANT EXECUTE ON FUNCTION remove_rows, rewrite_rows TO speculapro_system;
