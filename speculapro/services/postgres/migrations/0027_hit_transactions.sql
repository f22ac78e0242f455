-- These describe a hit's one transaction. They are null if it is about several, or none.
ALTER TABLE hits ALTER external_id DROP NOT NULL, ALTER direction DROP NOT NULL, ALTER transaction DROP NOT NULL;

-- The transactions of a hit that is about several.
CREATE TABLE hit_transactions (
    workspace_id uuid NOT NULL,
    hit_id uuid NOT NULL,
    position integer NOT NULL,
    alert_id uuid,
    external_id text COLLATE "C" NOT NULL,
    direction text NOT NULL,
    occurred_at timestamptz NOT NULL,
    amount_minor bigint NOT NULL,
    transaction json NOT NULL,
    PRIMARY KEY (hit_id, workspace_id, position)
);
CREATE INDEX hit_transactions_by_id ON hit_transactions (external_id, alert_id);
SELECT secure_table('hit_transactions', app => 'SELECT', system => 'SELECT, INSERT');
