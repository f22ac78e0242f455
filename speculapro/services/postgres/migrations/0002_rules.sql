CREATE TABLE rule_versions (
    workspace_id uuid NOT NULL REFERENCES workspaces,
    rule_id text NOT NULL,
    version integer NOT NULL,
    format integer NOT NULL,
    -- Not jsonb, which would turn the double 1e16 into an integer and reorder the features.
    document json NOT NULL,
    author text NOT NULL,
    reason text NOT NULL,
    login text NOT NULL,
    at timestamptz NOT NULL,
    PRIMARY KEY (workspace_id, rule_id, version)
);
SELECT make_append_only('rule_versions');

CREATE TABLE rule_approvals (
    workspace_id uuid NOT NULL,
    rule_id text NOT NULL,
    version integer NOT NULL,
    approver text NOT NULL,
    login text NOT NULL,
    at timestamptz NOT NULL,
    PRIMARY KEY (workspace_id, rule_id, version),
    FOREIGN KEY (workspace_id, rule_id, version) REFERENCES rule_versions
);
SELECT make_append_only('rule_approvals');

-- The slots refer to approvals, so a version that nobody approved cannot run.
CREATE TABLE rules (
    workspace_id uuid NOT NULL REFERENCES workspaces,
    rule_id text NOT NULL,
    enabled boolean NOT NULL DEFAULT true,
    active_version integer,
    shadow_version integer CHECK (shadow_version <> active_version),
    disable_asked_by text,  -- a login, waiting for a second one
    PRIMARY KEY (workspace_id, rule_id),
    FOREIGN KEY (workspace_id, rule_id, active_version) REFERENCES rule_approvals,
    FOREIGN KEY (workspace_id, rule_id, shadow_version) REFERENCES rule_approvals
);
SELECT secure_table('rules', 'SELECT, INSERT, UPDATE');

CREATE TABLE rule_errors (
    workspace_id uuid NOT NULL,
    hour timestamptz NOT NULL,
    rule_id text NOT NULL,
    version integer NOT NULL,
    errors bigint NOT NULL,
    last_message text NOT NULL,
    PRIMARY KEY (workspace_id, hour, rule_id, version)
);
SELECT secure_table('rule_errors', app => 'SELECT', system => 'SELECT, INSERT, UPDATE');

-- The tallies that exist only while a running rule declares them.
CREATE TABLE declared_tallies (
    workspace_id uuid NOT NULL REFERENCES workspaces,
    digest text NOT NULL,
    empty_at timestamptz,  -- NULL once a rebuild has filled it
    PRIMARY KEY (workspace_id, digest)
);
SELECT secure_table('declared_tallies', 'SELECT, INSERT, UPDATE, DELETE');
