-- Whoever changes a subject's alerts or cases locks its row here first.
CREATE TABLE subjects (
    workspace_id uuid NOT NULL,
    subject_type text COLLATE "C" NOT NULL,
    subject text COLLATE "C" NOT NULL,
    PRIMARY KEY (workspace_id, subject_type, subject)
);
SELECT secure_table('subjects', 'SELECT, INSERT, UPDATE');

CREATE TABLE cases (
    workspace_id uuid NOT NULL,
    id uuid NOT NULL,
    subject_type text COLLATE "C" NOT NULL,
    subject text COLLATE "C" NOT NULL,
    subject_name text NOT NULL,
    status text NOT NULL DEFAULT 'open' CHECK (status IN ('open', 'closed')),
    priority text NOT NULL,
    sla_due_at timestamptz NOT NULL,
    opened_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    closed_at timestamptz,
    disposition text,
    PRIMARY KEY (workspace_id, id)
);
CREATE UNIQUE INDEX cases_one_open ON cases (workspace_id, subject_type, subject) WHERE status = 'open';
SELECT secure_table('cases', 'SELECT, INSERT, UPDATE');

CREATE TABLE case_events (
    workspace_id uuid NOT NULL,
    case_id uuid NOT NULL,
    id bigint GENERATED ALWAYS AS IDENTITY,
    at timestamptz NOT NULL,
    event text NOT NULL,
    actor text NOT NULL,
    login text NOT NULL,
    details json NOT NULL,
    PRIMARY KEY (workspace_id, case_id, id),
    FOREIGN KEY (workspace_id, case_id) REFERENCES cases
);
SELECT make_append_only('case_events');

CREATE TABLE alerts (
    workspace_id uuid NOT NULL,
    id uuid NOT NULL,
    subject_type text COLLATE "C" NOT NULL,
    subject text COLLATE "C" NOT NULL,
    subject_name text NOT NULL,  -- what people call it: a counterparty's subject is a fingerprint
    status text NOT NULL DEFAULT 'open' CHECK (status IN ('open', 'closed')),
    severity text NOT NULL,
    hit_count bigint NOT NULL,
    exposure_minor numeric NOT NULL,
    rules text[] NOT NULL,
    case_id uuid,
    opened_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    closed_at timestamptz,
    closed_by text,
    disposition text,
    close_reason text,
    PRIMARY KEY (workspace_id, id),
    FOREIGN KEY (workspace_id, case_id) REFERENCES cases
) WITH (fillfactor = 80);
CREATE UNIQUE INDEX alerts_one_open ON alerts (workspace_id, subject_type, subject) WHERE status = 'open';
CREATE INDEX alerts_by_case ON alerts (case_id) WHERE case_id IS NOT NULL;
SELECT secure_table('alerts', 'SELECT, INSERT, UPDATE');

CREATE TABLE hits (
    workspace_id uuid NOT NULL,
    id uuid NOT NULL,
    position integer NOT NULL,  -- in its batch, which keeps the order of equal times
    external_id text COLLATE "C" NOT NULL,
    direction text NOT NULL,
    occurred_at timestamptz NOT NULL,
    evaluated_at timestamptz NOT NULL,
    rule_id text NOT NULL,
    version integer NOT NULL,
    severity text NOT NULL,
    action text NOT NULL,
    score bigint NOT NULL,
    shadow boolean NOT NULL,
    subject_type text NOT NULL,
    subject text NOT NULL,
    subject_name text NOT NULL,
    suppression_id uuid,
    alert_id uuid,
    amount_minor bigint NOT NULL,
    -- Kept with the hit, so that an alert can be explained after stored records are dropped.
    transaction json NOT NULL,
    features json NOT NULL,
    inputs json NOT NULL,
    -- The ID leads so that no plan can mistake this for a way to find a workspace's hits.
    PRIMARY KEY (id, workspace_id)
);
CREATE INDEX hits_by_alert ON hits (alert_id, external_id) WHERE alert_id IS NOT NULL;
CREATE INDEX hits_by_time ON hits (workspace_id, evaluated_at);
SELECT secure_table('hits', app => 'SELECT', system => 'SELECT, INSERT');
