ALTER TABLE alerts ADD COLUMN revision bigint NOT NULL DEFAULT 1;
ALTER TABLE cases ADD COLUMN revision bigint NOT NULL DEFAULT 1;

-- One row for every revision of an alert or a case.
CREATE TABLE feed (
    workspace_id uuid NOT NULL,
    id bigint GENERATED ALWAYS AS IDENTITY,
    -- IDs are not in the order of commits, so a reader that followed them would miss a slow writer's.
    -- Readers give positions, to rows that are committed. Writers then wait for nobody.
    position bigint,
    at timestamptz NOT NULL DEFAULT clock_timestamp(),
    type text NOT NULL,
    data json NOT NULL,  -- the row as it then was
    PRIMARY KEY (workspace_id, id)
);
CREATE UNIQUE INDEX feed_in_order ON feed (workspace_id, position) WHERE position IS NOT NULL;
CREATE INDEX feed_unplaced ON feed (workspace_id, id) WHERE position IS NULL;
SELECT secure_table('feed', 'SELECT, INSERT, UPDATE (position)');

-- Triggers, so that no way of changing a row can forget either.
CREATE FUNCTION advance_revision() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.revision := OLD.revision + 1;
    RETURN NEW;
END $$;

CREATE FUNCTION write_to_feed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO feed (workspace_id, type, data) VALUES (
        NEW.workspace_id,
        TG_ARGV[0] || CASE
            WHEN TG_OP = 'INSERT' THEN '.opened'
            WHEN NEW.status = 'closed' AND OLD.status <> 'closed' THEN '.closed'
            ELSE '.updated'
        END,
        to_json(NEW)
    );
    RETURN NULL;
END $$;

CREATE TRIGGER advance_revision BEFORE UPDATE ON alerts FOR EACH ROW EXECUTE FUNCTION advance_revision();
CREATE TRIGGER advance_revision BEFORE UPDATE ON cases FOR EACH ROW EXECUTE FUNCTION advance_revision();
CREATE TRIGGER write_to_feed AFTER INSERT OR UPDATE ON alerts FOR EACH ROW EXECUTE FUNCTION write_to_feed('alert');
CREATE TRIGGER write_to_feed AFTER INSERT OR UPDATE ON cases FOR EACH ROW EXECUTE FUNCTION write_to_feed('case');
