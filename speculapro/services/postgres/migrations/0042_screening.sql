CREATE TABLE watchlists (
    workspace_id uuid NOT NULL REFERENCES workspaces,
    name text COLLATE "C" NOT NULL,
    version integer NOT NULL,  -- goes up with each import that changes an entry
    digest text NOT NULL,  -- of all its entries
    entries integer NOT NULL,
    names integer NOT NULL,
    published text NOT NULL,
    doubts text[] NOT NULL,
    threshold double precision NOT NULL,
    imported_at timestamptz NOT NULL DEFAULT now(),
    imported_by text NOT NULL,
    -- The worker's pass through all customers, in the order of their references.
    due_since timestamptz,  -- NULL once the pass has ended
    screened_up_to text COLLATE "C" NOT NULL DEFAULT '',
    screened bigint NOT NULL DEFAULT 0,
    nameless bigint NOT NULL DEFAULT 0,
    screened_at timestamptz,
    PRIMARY KEY (workspace_id, name)
);
SELECT secure_table('watchlists', 'SELECT, INSERT, UPDATE, DELETE');

CREATE TABLE watchlist_entries (
    workspace_id uuid NOT NULL,
    list text COLLATE "C" NOT NULL,
    entry text COLLATE "C" NOT NULL,
    facts json NOT NULL,
    added_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (workspace_id, list, entry)
);
SELECT secure_table('watchlist_entries', 'SELECT, INSERT, UPDATE, DELETE');

-- Parties that an import has changed. Each change is a row, so that one cannot hide behind another in hand.
CREATE TABLE screening_queue (
    workspace_id uuid NOT NULL,
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    due_at timestamptz NOT NULL DEFAULT now(),
    kind text COLLATE "C" NOT NULL,
    ref text COLLATE "C" NOT NULL,
    is_designation boolean NOT NULL,  -- or else its name is to be screened
    PRIMARY KEY (workspace_id, due_at, id)
);
SELECT secure_table('screening_queue', app => 'SELECT, INSERT', system => 'SELECT, INSERT, DELETE');

-- Matches in payments whose alert was closed as a false positive. A mark is a digest of both sides.
CREATE TABLE cleared_matches (
    workspace_id uuid NOT NULL,
    alert_id uuid NOT NULL,
    mark text NOT NULL,
    PRIMARY KEY (workspace_id, alert_id, mark)
);
SELECT secure_table('cleared_matches', 'SELECT, INSERT, DELETE');
