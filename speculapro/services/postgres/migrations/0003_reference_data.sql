CREATE TABLE lists (
    workspace_id uuid NOT NULL REFERENCES workspaces,
    name text NOT NULL,
    revision bigint NOT NULL DEFAULT 1,
    updated_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (workspace_id, name)
);
SELECT secure_table('lists', 'SELECT, INSERT, UPDATE');

CREATE TABLE list_items (
    workspace_id uuid NOT NULL,
    list text COLLATE "C" NOT NULL,
    item text COLLATE "C" NOT NULL,
    PRIMARY KEY (workspace_id, list, item)
);
SELECT secure_table('list_items', 'SELECT, INSERT, DELETE');

-- Here and on other tables that workers write there is no foreign key to workspaces:
-- each insert would lock the one row that they all share.
CREATE TABLE parties (
    workspace_id uuid NOT NULL,
    kind text COLLATE "C" NOT NULL CHECK (kind IN ('customer', 'account', 'counterparty')),
    ref text COLLATE "C" NOT NULL,  -- a counterparty's fingerprint
    first_seen_at timestamptz,  -- NULL if imported and not yet seen
    details json,  -- NULL for a placeholder
    PRIMARY KEY (workspace_id, kind, ref)
);
SELECT secure_table('parties', 'SELECT, INSERT, UPDATE');

CREATE TABLE rates (
    workspace_id uuid NOT NULL REFERENCES workspaces,
    currency text NOT NULL,
    day date NOT NULL,
    rate numeric NOT NULL CHECK (rate > 0 AND rate < 'Infinity'),
    PRIMARY KEY (workspace_id, currency, day)
);
SELECT secure_table('rates', 'SELECT, INSERT, UPDATE, DELETE');

CREATE TABLE suppressions (
    workspace_id uuid NOT NULL REFERENCES workspaces,
    id uuid NOT NULL,
    party_type text NOT NULL CHECK (party_type IN ('customer', 'account', 'counterparty')),
    party text NOT NULL,
    rule_id text,  -- NULL for every rule
    starts_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL CHECK (expires_at > starts_at),
    reason text NOT NULL,
    author text NOT NULL,
    author_login text NOT NULL DEFAULT session_user,
    created_at timestamptz NOT NULL DEFAULT now(),
    approver text,
    approved_at timestamptz,
    revoked_at timestamptz,
    PRIMARY KEY (workspace_id, id)
);
-- What was approved cannot be widened afterwards.
SELECT secure_table('suppressions', 'SELECT, UPDATE (approver, approved_at, revoked_at),
    INSERT (workspace_id, id, party_type, party, rule_id, starts_at, expires_at, reason, author)');
