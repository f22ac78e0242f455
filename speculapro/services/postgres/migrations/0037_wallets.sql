ALTER TABLE workspaces
    ADD COLUMN wallets boolean NOT NULL DEFAULT false,
    ADD COLUMN events_set_profile boolean NOT NULL DEFAULT false,
    -- True of the workspaces that exist, and of any that an older release creates.
    ADD COLUMN keeps_first_fingerprints boolean NOT NULL DEFAULT true;
-- Its `*` was spelled out when it was made.
CREATE OR REPLACE FUNCTION find_workspace(wanted text) RETURNS SETOF workspaces
LANGUAGE sql STABLE SECURITY DEFINER
BEGIN ATOMIC
    SELECT * FROM workspaces WHERE name = wanted;
END;
