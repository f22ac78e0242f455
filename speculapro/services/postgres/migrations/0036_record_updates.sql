-- What was reported of a payment after its first record, which stays in `records` as it was.
CREATE TABLE record_updates (
    LIKE records INCLUDING DEFAULTS,
    number smallint NOT NULL,  -- from 1
    -- The latest time that the payment has had: in this order no update comes before what it follows.
    ordered_at timestamptz NOT NULL,
    PRIMARY KEY (external_id, direction, workspace_id, number)
);
CREATE INDEX record_updates_by_customer ON record_updates (customer, workspace_id, occurred_at);
CREATE INDEX record_updates_by_account ON record_updates (account, workspace_id, occurred_at)
WHERE account IS NOT NULL;
CREATE INDEX record_updates_by_counterparty ON record_updates (counterparty, workspace_id, occurred_at)
WHERE counterparty IS NOT NULL;
CREATE INDEX record_updates_by_device ON record_updates (device) WHERE device IS NOT NULL;
CREATE INDEX record_updates_by_arrival ON record_updates USING brin (stored_by, received_at)
WITH (autosummarize = on);
SELECT secure_table('record_updates', app => 'SELECT', system => 'SELECT, INSERT');

CREATE INDEX records_by_reversed ON records ((coalesce(reverses COLLATE "C", external_id)), customer) WHERE status = 'reversal';
