-- Where the feed's events go. The alerts topic is one too, under its workspace's own ID.
CREATE TABLE webhooks (
    workspace_id uuid NOT NULL REFERENCES workspaces,
    id uuid NOT NULL,
    url text NOT NULL,
    style text NOT NULL,
    events text[] NOT NULL,  -- empty for all, later types included
    secret text NOT NULL,  -- as it is, since signing needs it
    created_at timestamptz NOT NULL DEFAULT now(),
    created_by text NOT NULL,
    starts_at timestamptz NOT NULL DEFAULT now(),  -- earlier events are not for it
    position bigint NOT NULL,  -- in the feed, up to which its deliveries have been queued
    delivered bigint NOT NULL DEFAULT 0,
    delivered_at timestamptz,
    failures integer NOT NULL DEFAULT 0,  -- rounds in a row in which nothing arrived
    failing_since timestamptz,
    last_error text,
    paused_until timestamptz NOT NULL DEFAULT '-infinity',
    is_disabled boolean NOT NULL DEFAULT false,
    lease uuid,
    lease_until timestamptz NOT NULL DEFAULT '-infinity',
    PRIMARY KEY (workspace_id, id)
) WITH (fillfactor = 50);
SELECT secure_table('webhooks', 'SELECT, INSERT, UPDATE, DELETE');

-- Events that have not arrived yet. One that arrives is deleted.
CREATE TABLE deliveries (
    workspace_id uuid NOT NULL,
    webhook_id uuid NOT NULL,
    position bigint NOT NULL,
    about uuid NOT NULL,  -- its alert or case
    queued_at timestamptz NOT NULL DEFAULT now(),
    due_at timestamptz DEFAULT now(),  -- NULL once it is given up
    attempts integer NOT NULL DEFAULT 0,
    error text,
    PRIMARY KEY (workspace_id, webhook_id, position),
    FOREIGN KEY (workspace_id, webhook_id) REFERENCES webhooks ON DELETE CASCADE
);
CREATE INDEX deliveries_waiting ON deliveries (workspace_id, webhook_id, position) WHERE due_at IS NOT NULL;
CREATE INDEX deliveries_failed ON deliveries (webhook_id, about) WHERE attempts > 0;
SELECT secure_table('deliveries', 'SELECT, INSERT, UPDATE, DELETE');

-- Not a column of `cases`: changing that would make a revision, and refuse the closing that someone is typing.
CREATE TABLE overdue_notices (
    workspace_id uuid NOT NULL,
    case_id uuid NOT NULL,
    due_at timestamptz NOT NULL,
    PRIMARY KEY (workspace_id, case_id, due_at)
);
SELECT secure_table('overdue_notices', app => '', system => 'SELECT, INSERT');
