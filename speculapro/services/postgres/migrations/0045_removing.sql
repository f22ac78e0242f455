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
    workspace_id uuid NOT NULL,
    id uuid NOT NULL,
    customer text NOT NULL,
    reason text NOT NULL,
    placed_by text NOT NULL,
    placed_at timestamptz NOT NULL DEFAULT now(),
    released_by text,
    released_at timestamptz,
    PRIMARY KEY (workspace_id, id)
);
SELECT secure_table('holds', 'SELECT, INSERT, UPDATE (released_by, released_at)');
