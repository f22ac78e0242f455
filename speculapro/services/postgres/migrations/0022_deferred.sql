-- The rule's features whose values may be too low, such as those that a late record read.
ALTER TABLE hits ADD COLUMN inexact text[] NOT NULL DEFAULT '{}';

-- Work that must not be lost and must not hold up a batch. Stream workers do it between batches.
CREATE TABLE deferred (
    workspace_id uuid NOT NULL,
    id bigint GENERATED ALWAYS AS IDENTITY,
    kind text NOT NULL CHECK (kind IN ('hits', 'rules')),
    size integer NOT NULL,  -- how many hits or transactions
    deferred_at timestamptz NOT NULL DEFAULT now(),
    due_at timestamptz NOT NULL DEFAULT now(),
    work bytea NOT NULL,  -- JSON, which as text could not hold a NUL
    PRIMARY KEY (workspace_id, kind, id)
);
SELECT secure_table('deferred', app => 'SELECT, INSERT', system => 'SELECT, INSERT, UPDATE, DELETE');

-- `status` counts this work as lag, and has no workspace.
CREATE POLICY owner_reads_all ON deferred FOR SELECT TO CURRENT_USER USING (true);
CREATE FUNCTION deferred_work() RETURNS TABLE (workspace text, kind text, size bigint, age_s double precision)
LANGUAGE sql STABLE SECURITY DEFINER
BEGIN ATOMIC
    SELECT w.name, d.kind, sum(d.size), extract(epoch FROM now() - min(d.deferred_at))::double precision
    FROM deferred d JOIN workspaces w ON w.id = d.workspace_id
    GROUP BY w.name, d.kind ORDER BY w.name, d.kind;
END;
REVOKE ALL ON FUNCTION deferred_work FROM PUBLIC;
GRANT EXECUTE ON FUNCTION deferred_work TO speculapro_app, speculapro_system;
