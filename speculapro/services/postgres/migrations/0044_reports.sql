CREATE TABLE report_profiles (
    workspace_id uuid PRIMARY KEY REFERENCES workspaces,
    profile text NOT NULL,
    schema bytea NOT NULL,
    set_at timestamptz NOT NULL DEFAULT now(),
    set_by text NOT NULL
);
SELECT secure_table('report_profiles', 'SELECT, INSERT, UPDATE');

CREATE TABLE reports (
    workspace_id uuid NOT NULL REFERENCES workspaces,
    id uuid NOT NULL,
    case_id uuid,
    cash_day date CHECK ((cash_day IS NULL) <> (case_id IS NULL)),
    name text NOT NULL,
    sha256 text NOT NULL,
    transactions integer NOT NULL,
    total_minor numeric NOT NULL,
    customers text[] NOT NULL,  -- whom it names
    cautions text[] NOT NULL,
    prepared_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    prepared_by text NOT NULL,
    filed_at timestamptz,
    filed_by text,
    reference text,  -- the unit's
    content bytea NOT NULL,
    PRIMARY KEY (workspace_id, id),
    FOREIGN KEY (workspace_id, case_id) REFERENCES cases
);
CREATE INDEX reports_by_case ON reports (case_id) WHERE case_id IS NOT NULL;
CREATE INDEX reports_by_time ON reports (workspace_id, prepared_at, id);
SELECT secure_table('reports', 'SELECT, INSERT, UPDATE (filed_at, filed_by, reference)');
