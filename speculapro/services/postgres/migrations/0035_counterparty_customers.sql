-- The workspace's own customer, where the counterparty is one.
ALTER TABLE records ADD counterparty_customer text COLLATE "C";
