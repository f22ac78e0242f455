-- A version as its author wrote it. Comments and stories are not part of a version, so the text may change.
CREATE TABLE rule_sources (
    workspace_id uuid NOT NULL,
    rule_id text NOT NULL,
    version integer NOT NULL,
    text text NOT NULL,
    PRIMARY KEY (workspace_id, rule_id, version),
    FOREIGN KEY (workspace_id, rule_id, version) REFERENCES rule_versions
);
SELECT secure_table('rule_sources', 'SELECT, INSERT, UPDATE (text)');

CREATE TABLE backtests (
    workspace_id uuid NOT NULL REFERENCES workspaces,
    id uuid NOT NULL,
    rule_id text,  -- NULL for every running rule
    version integer,  -- NULL for those, and for a draft
    since timestamptz,
    started_by text NOT NULL,
    started_at timestamptz NOT NULL DEFAULT now(),
    status text NOT NULL DEFAULT 'running' CHECK (status IN ('running', 'done', 'failed', 'cancelled')),
    alive_until timestamptz NOT NULL,  -- each heartbeat moves it on; past it, a running job has failed
    records_done bigint NOT NULL DEFAULT 0,
    records_total bigint,
    finished_at timestamptz,
    error text,
    transactions bigint,
    lines json NOT NULL DEFAULT '[]',
    cautions json NOT NULL DEFAULT '[]',
    report bytea,
    PRIMARY KEY (workspace_id, id)
);
SELECT secure_table('backtests', 'SELECT, INSERT, UPDATE, DELETE');

ALTER TABLE lists ADD COLUMN items bigint NOT NULL DEFAULT 0;
-- Forced security would hide what is already stored from the owner.
ALTER TABLE lists NO FORCE ROW LEVEL SECURITY;
ALTER TABLE list_items NO FORCE ROW LEVEL SECURITY;
UPDATE lists l
SET items = (SELECT count(*) FROM list_items WHERE workspace_id = l.workspace_id AND list = l.name COLLATE "C");
ALTER TABLE lists FORCE ROW LEVEL SECURITY;
ALTER TABLE list_items FORCE ROW LEVEL SECURITY;
