ALTER TABLE backtests ADD COLUMN until timestamptz, ADD COLUMN summary json;

CREATE TABLE backtest_hits (
    workspace_id uuid NOT NULL,
    backtest_id uuid NOT NULL,
    number bigint NOT NULL,
    hit bytea NOT NULL,  -- JSON, which may quote what a text column cannot hold
    PRIMARY KEY (workspace_id, backtest_id, number),
    FOREIGN KEY (workspace_id, backtest_id) REFERENCES backtests ON DELETE CASCADE
);
SELECT secure_table('backtest_hits', 'SELECT, INSERT');
