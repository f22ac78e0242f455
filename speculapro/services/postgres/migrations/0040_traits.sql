-- What a workspace's records and parties have ever had, which tells when a rule is blind. See rules/traits.py.
-- There is no unique key, so that no writer waits for another. Two may store the same row.
CREATE TABLE traits (
    workspace_id uuid NOT NULL,
    owner text COLLATE "C" NOT NULL,  -- a direction of records, or a kind of party
    field text COLLATE "C" NOT NULL,
    value text COLLATE "C" NOT NULL
);
CREATE INDEX traits_in_order ON traits (workspace_id, owner, field, value);

-- Up to 256 values of a field. As in 0033, the settings and LIMIT keep it to one probe for each.
CREATE FUNCTION keep_traits(seen traits[]) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    INSERT INTO traits
    SELECT workspace_id, owner, field, unnest(unknown[:256 - (
        SELECT count(DISTINCT value)::integer FROM traits known
        WHERE (known.workspace_id, known.owner, known.field) = (fresh.workspace_id, fresh.owner, fresh.field)
    )]) FROM (
        SELECT workspace_id, owner, field, array_agg(DISTINCT value) AS unknown FROM unnest(seen) one
        WHERE (
            SELECT true FROM traits known
            WHERE (known.workspace_id, known.owner, known.field, known.value)
                = (one.workspace_id, one.owner, one.field, one.value)
            LIMIT 1
        ) IS NULL
        GROUP BY workspace_id, owner, field
    ) fresh;
END $$;

-- `absent` is in the order of the names below.
CREATE FUNCTION record_traits(workspace uuid, direction text, status text, type text, channel text, absent boolean[])
RETURNS SETOF traits LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT workspace, direction, field, value
    FROM (VALUES ('status', status), ('type', type), ('channel', coalesce(channel, ''))) named (field, value)
    UNION ALL SELECT workspace, direction, field, CASE WHEN is_absent THEN 'no' ELSE 'yes' END FROM unnest(
        '{account, counterparty, counterparty_customer, device, country, network, location}'::text[], absent
    ) optional (field, is_absent);
END;

CREATE FUNCTION party_traits(workspace uuid, kind text, details json) RETURNS SETOF traits LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT workspace, kind, field, left(value, 200) FROM (
        VALUES ('imported', 'yes')
        UNION ALL SELECT * FROM json_each_text(details) WHERE key IN ('risk_rating', 'kyc_level', 'segment')
        UNION ALL SELECT 'designations', given ->> 'name' FROM json_array_elements(details -> 'designations') given
        UNION ALL SELECT 'attributes', json_object_keys(details -> 'attributes')
    ) every (field, value) WHERE value IS NOT NULL;
END;

CREATE FUNCTION note_record_traits() RETURNS trigger LANGUAGE plpgsql SET jit = off AS $$
BEGIN
    PERFORM keep_traits(ARRAY(
        SELECT found_in FROM (
            SELECT DISTINCT workspace_id, direction, status, type, channel, ARRAY[
                account IS NULL, counterparty IS NULL, counterparty_customer IS NULL, device IS NULL,
                country IS NULL, network IS NULL, lat IS NULL
            ] AS absent FROM added
        ) shape, record_traits(workspace_id, direction, status, type, channel, absent) found_in
        UNION SELECT (workspace_id, direction, 'attributes', left(name, 200))::traits FROM (
            SELECT DISTINCT workspace_id, direction, json_object_keys(attributes) AS name FROM added
        ) named
    ));
    RETURN NULL;
END $$;
CREATE TRIGGER note_traits AFTER INSERT ON records REFERENCING NEW TABLE AS added
EXECUTE FUNCTION note_record_traits();
CREATE TRIGGER note_traits AFTER INSERT ON record_updates REFERENCING NEW TABLE AS added
EXECUTE FUNCTION note_record_traits();

CREATE FUNCTION note_party_traits() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- The stream only ever writes placeholders.
    IF EXISTS (SELECT FROM written WHERE details IS NOT NULL) THEN
        PERFORM keep_traits(ARRAY(
            SELECT DISTINCT found_in FROM written, party_traits(workspace_id, kind, details) found_in
            WHERE details IS NOT NULL
        ));
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER note_added_traits AFTER INSERT ON parties REFERENCING NEW TABLE AS written
EXECUTE FUNCTION note_party_traits();
CREATE TRIGGER note_changed_traits AFTER UPDATE ON parties REFERENCING NEW TABLE AS written
EXECUTE FUNCTION note_party_traits();

-- What is already stored. Forced security would hide it from the owner.
ALTER TABLE records NO FORCE ROW LEVEL SECURITY;
ALTER TABLE parties NO FORCE ROW LEVEL SECURITY;

INSERT INTO traits SELECT workspace_id, owner, field, value FROM (
    SELECT *, row_number() OVER (PARTITION BY workspace_id, owner, field) AS place FROM (
        SELECT found_in.* FROM (
            SELECT DISTINCT workspace_id, direction, status, type, channel, ARRAY[
                account IS NULL, counterparty IS NULL, counterparty_customer IS NULL, device IS NULL,
                country IS NULL, network IS NULL, lat IS NULL
            ] AS absent FROM records
        ) shape, record_traits(workspace_id, direction, status, type, channel, absent) found_in
        UNION SELECT DISTINCT workspace_id, direction, 'attributes', left(json_object_keys(attributes), 200) FROM records
        UNION SELECT DISTINCT found_in.* FROM parties, party_traits(workspace_id, kind, details) found_in
        WHERE details IS NOT NULL
    ) every
) numbered WHERE place <= 256;

ALTER TABLE records FORCE ROW LEVEL SECURITY;
ALTER TABLE parties FORCE ROW LEVEL SECURITY;
SELECT secure_table('traits', 'SELECT, INSERT');
