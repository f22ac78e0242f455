-- How far each role has got. Keyed by the topic's own ID and never by consumer group, so that a
-- renamed group repeats nothing and a recreated topic starts from its beginning.
CREATE TABLE progress (
    role text NOT NULL,
    topic_id text NOT NULL,
    partition integer NOT NULL,
    next_offset bigint NOT NULL,
    batch_offset bigint NOT NULL,  -- where the last batch began
    newest_ms bigint NOT NULL,     -- no record that is done has a later Kafka timestamp
    PRIMARY KEY (role, topic_id, partition)
) WITH (fillfactor = 20);
GRANT SELECT ON progress TO speculapro_app;
GRANT SELECT, INSERT, UPDATE ON progress TO speculapro_system;

-- Generations of tallies that Redis should hold.
CREATE TABLE written_generations (
    workspace_id uuid NOT NULL,
    generation integer NOT NULL,
    written_at timestamptz NOT NULL,
    PRIMARY KEY (workspace_id, generation)
);
SELECT secure_table('written_generations', 'SELECT, INSERT, UPDATE');

-- What each worker last said of itself, so that `status` sees every host.
CREATE UNLOGGED TABLE worker_reports (
    role text NOT NULL,
    host text NOT NULL,
    pid integer NOT NULL,
    seen_at timestamptz NOT NULL,
    report json NOT NULL,
    PRIMARY KEY (role, host, pid)
);
GRANT SELECT ON worker_reports TO speculapro_app;
GRANT SELECT, INSERT, UPDATE, DELETE ON worker_reports TO speculapro_system;
