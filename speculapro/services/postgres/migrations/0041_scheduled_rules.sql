-- A row for each scheduled version that is deployed and enabled.
CREATE TABLE schedules (
    workspace_id uuid NOT NULL REFERENCES workspaces,
    rule_id text NOT NULL,
    shadow boolean NOT NULL,
    version integer NOT NULL,
    due_at timestamptz NOT NULL DEFAULT now(),
    covered_until timestamptz,  -- the last due time that has been run
    horizon bigint,  -- that run saw every record with a lower `stored_by`
    is_catching_up boolean NOT NULL DEFAULT false,  -- that run left due times for the next
    missed_since timestamptz,  -- runs after this failed, and have not been made up
    last_finished_at timestamptz,  -- finds its last run
    setbacks integer NOT NULL DEFAULT 0,  -- attempts in a row that ended through no fault of the rule's
    -- Someone wants a run now, perhaps of an earlier period too.
    asked_at timestamptz,
    asked_by text,
    asked_since timestamptz,
    -- A worker has it in hand, for as long as it keeps moving `lease_until`.
    lease uuid,
    lease_until timestamptz NOT NULL DEFAULT '-infinity',
    PRIMARY KEY (workspace_id, rule_id, shadow)
);
SELECT secure_table('schedules', 'SELECT, INSERT, UPDATE, DELETE');

CREATE TABLE scheduled_runs (
    workspace_id uuid NOT NULL,
    id uuid NOT NULL,
    rule_id text NOT NULL,
    version integer NOT NULL,
    shadow boolean NOT NULL,
    asked_by text,
    started_at timestamptz NOT NULL,
    finished_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    seconds double precision,
    since timestamptz,  -- this and `until` are null if it ended before it had chosen them
    until timestamptz,
    records bigint NOT NULL,
    findings integer NOT NULL,
    hits integer NOT NULL,
    cut_short text[] NOT NULL,
    caution text,
    error text,
    PRIMARY KEY (workspace_id, rule_id, finished_at, id)
);
SELECT secure_table('scheduled_runs', app => 'SELECT', system => 'SELECT, INSERT');

-- What the hits of scheduled rules have shown: digests of a rule, a subject, and a payment or a key.
CREATE TABLE finding_marks (
    workspace_id uuid NOT NULL,
    mark bytea NOT NULL,
    at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (mark, workspace_id)
);
SELECT secure_table('finding_marks', app => '', system => 'SELECT, INSERT');

CREATE INDEX record_updates_by_time ON record_updates (workspace_id, ordered_at);
