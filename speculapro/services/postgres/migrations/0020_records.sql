-- Every transaction and account event, a partition to each UTC month. Absent values are null.
CREATE TABLE records (
    workspace_id uuid NOT NULL,
    occurred_at timestamptz NOT NULL,
    received_at timestamptz NOT NULL,
    amount_minor bigint NOT NULL,
    -- The transaction that stored the row: a rebuild finds the newest rows by it.
    stored_by bigint NOT NULL DEFAULT pg_current_xact_id()::text::bigint,
    kafka_offset bigint NOT NULL,
    kafka_partition integer NOT NULL,
    backfill boolean NOT NULL,
    kafka_topic_id text COLLATE "C" NOT NULL,
    external_id text COLLATE "C" NOT NULL,
    direction text COLLATE "C" NOT NULL,
    type text NOT NULL,
    status text NOT NULL,
    customer text COLLATE "C" NOT NULL,
    account text COLLATE "C",
    channel text,
    reverses text,
    original_amount numeric NOT NULL,
    currency text,
    counterparty text COLLATE "C",  -- the fingerprint
    counterparty_identifier text,
    counterparty_provider text,
    counterparty_name text,
    device text COLLATE "C",  -- the keyed hash
    ip text,
    network text,
    country text,
    lat double precision,
    lon double precision,
    attributes json  -- jsonb would turn 1e20 into an integer, and rules tell the two apart
) PARTITION BY RANGE (occurred_at);
-- One column each, so that an entity's rows share an index entry and storing stays cheap.
CREATE INDEX records_by_customer ON records (customer);
CREATE INDEX records_by_account ON records (account) WHERE account IS NOT NULL;
CREATE INDEX records_by_counterparty ON records (counterparty) WHERE counterparty IS NOT NULL;
CREATE INDEX records_by_device ON records (device) WHERE device IS NOT NULL;
CREATE INDEX records_by_arrival ON records USING brin (stored_by, received_at) WITH (autosummarize = on);
SELECT secure_table('records', app => 'SELECT', system => 'SELECT, INSERT');

-- Apart from the records, because an ID is unique across months and outlives a dropped one.
CREATE TABLE record_ids (
    workspace_id uuid NOT NULL,
    content bigint NOT NULL,  -- a digest of the amount and the parties
    received_ms bigint NOT NULL,
    external_id text COLLATE "C" NOT NULL,
    direction text COLLATE "C" NOT NULL,
    -- The ID leads: it settles nearly every comparison at once.
    PRIMARY KEY (external_id, direction, workspace_id)
);
SELECT secure_table('record_ids', app => 'SELECT', system => 'SELECT, INSERT');

CREATE FUNCTION has_record_month(prefix text) RETURNS boolean LANGUAGE sql
RETURN EXISTS (
    SELECT FROM pg_inherits JOIN pg_class ON oid = inhrelid
    WHERE inhparent = 'records'::regclass AND starts_with(relname, prefix)
);

CREATE FUNCTION add_record_month(year integer, month integer) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET timezone = 'UTC' SET datestyle = 'ISO' AS $$
DECLARE
    starts timestamptz := make_timestamptz(year, month, 1, 0, 0, 0);
    name text := to_char(starts, '"records_"YYYY_MM');
BEGIN
    IF has_record_month(name) THEN
        RETURN;
    END IF;
    PERFORM pg_advisory_xact_lock(hashtextextended(name, 0));
    IF has_record_month(name) THEN
        RETURN;
    END IF;
    IF to_regclass(name) IS NOT NULL THEN  -- detached for the archive, and a late record has come
        name := name || '_' || pg_current_xact_id();
    END IF;
    -- Unlike CREATE TABLE ... PARTITION OF, attaching does not wait for readers.
    EXECUTE format('CREATE TABLE %I (LIKE records INCLUDING DEFAULTS)', name);
    PERFORM secure_table(name::regclass, '');
    EXECUTE format(
        'ALTER TABLE records ATTACH PARTITION %I FOR VALUES FROM (%L) TO (%L)',
        name, starts, starts + interval '1 month');
END $$;
DO $$ BEGIN
    EXECUTE format('ALTER FUNCTION add_record_month SET search_path = %I, pg_temp', current_schema());
END $$;
REVOKE ALL ON FUNCTION add_record_month FROM PUBLIC;
GRANT EXECUTE ON FUNCTION add_record_month TO speculapro_system;
