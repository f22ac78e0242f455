-- Where a role met records of a workspace that did not exist yet. The other role passes over the same
-- records, however much later it comes, so that none is stored and never evaluated, or the reverse.
CREATE TABLE passed_over (
    name text NOT NULL,
    topic_id text NOT NULL,
    partition integer NOT NULL,
    next_offset bigint NOT NULL,
    PRIMARY KEY (name, topic_id, partition)
);
GRANT SELECT, INSERT, UPDATE ON passed_over TO speculapro_system;

-- With this lock, a name's rows never change once its workspace exists.
CREATE FUNCTION lock_workspace_name() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('workspace ' || NEW.name, 0));
    RETURN NEW;
END $$;
CREATE TRIGGER lock_name BEFORE INSERT ON workspaces FOR EACH ROW EXECUTE FUNCTION lock_workspace_name();

-- `ends` gives the offset after the name's last record, by partition. False if the workspace exists by now.
CREATE FUNCTION pass_over(wanted text, topic text, ends json) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtextextended('workspace ' || wanted, 0));
    IF EXISTS (SELECT FROM find_workspace(wanted)) THEN
        RETURN false;
    END IF;
    INSERT INTO passed_over AS stored
    SELECT wanted, topic, key::integer, value::bigint FROM json_each_text(ends) ORDER BY 3
    ON CONFLICT (name, topic_id, partition) DO UPDATE SET next_offset = greatest(stored.next_offset, excluded.next_offset);
    RETURN true;
END $$;
