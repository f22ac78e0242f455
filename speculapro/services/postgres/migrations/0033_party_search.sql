-- A party's newest records are found without reading the rest, or another workspace's.
DROP INDEX records_by_customer, records_by_account, records_by_counterparty, records_by_device;
CREATE INDEX records_by_customer ON records (customer, workspace_id, occurred_at);
CREATE INDEX records_by_account ON records (account, workspace_id, occurred_at) WHERE account IS NOT NULL;
CREATE INDEX records_by_counterparty ON records (counterparty, workspace_id, occurred_at)
WHERE counterparty IS NOT NULL;
CREATE INDEX records_by_device ON records (device, customer) WHERE device IS NOT NULL;
CREATE INDEX records_by_id ON records (external_id);

-- Neither table has a unique key, so that no writer waits for another. Two that meet a new party at the same
-- moment both store it, and readers ask for distinct rows.
CREATE TABLE account_owners (
    workspace_id uuid NOT NULL,
    customer text COLLATE "C" NOT NULL,
    account text COLLATE "C" NOT NULL  -- '' for the customer's records that name none
);
CREATE INDEX account_owners_by_customer ON account_owners (customer, workspace_id, account);
-- Only a search for owners says `<> ''`, so no other statement can take this index.
CREATE INDEX account_owners_by_account ON account_owners (account, workspace_id, customer) WHERE account <> '';

-- What a party can be found by. Under row-level security only = and < reach an index, so every search is
-- for a term's start. The first character says what the term is:
--   =  a customer's or an account's reference, in lower case
--   !  a counterparty's fingerprint, and a hash of one name that it came under
--   @  a counterparty's identifier, without separators
--   #  a phone number, backwards, so that its spellings start alike
--   :  a word of a name
CREATE TABLE party_terms (
    workspace_id uuid NOT NULL,
    kind text COLLATE "C" NOT NULL,
    ref text COLLATE "C" NOT NULL,
    is_imported boolean NOT NULL,
    term text COLLATE "C" NOT NULL,
    words text[],  -- with `:`, all of the name's
    given text[]  -- with `!`, the identifier, the provider and the name
);
-- Among namesakes, customers come first.
CREATE INDEX party_terms_in_order ON party_terms (workspace_id, term, kind DESC, ref);
CREATE INDEX party_terms_by_party ON party_terms (ref, workspace_id);

-- Without ASCII case, accents or apostrophes, and with spaces for punctuation. The same in every locale.
CREATE FUNCTION searchable(written text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN regexp_replace(
    lower(CASE WHEN octet_length(written) = length(written) THEN replace(written, '''', '') ELSE translate(
        regexp_replace(normalize(written, NFKD), '[\u0300-\u036f''\u2019]', '', 'g'),
        'ƐɛƆɔŊŋØøŁłĐđı', 'eeoonnoollddi'
    ) END COLLATE "C"),
    '[\u0001-/:-`{-\u00bf\u2000-\u206f\u2212]+', ' ', 'g');

CREATE FUNCTION name_words(name text) RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN (string_to_array(btrim(left(searchable(name), 256)), ' '))[:16];

CREATE FUNCTION identifier_term(identifier text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN '@' || nullif(left(replace(searchable(identifier), ' ', ''), 256), '');

CREATE FUNCTION phone_term(written text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN '#' || reverse(substring(identifier_term(replace(written, '(0)', '')) FROM '^@0*([1-9][0-9]{6,14})$'));

-- The term that every known party has.
CREATE FUNCTION own_term(kind text, ref text, name text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE kind WHEN 'counterparty' THEN '!' || ref || ' ' || hashtextextended(name COLLATE "C", 0)::text
    ELSE '=' || lower(ref COLLATE "C") END;

-- No text can make this fail or overfill an index entry. No record has a longer reference than it takes.
CREATE FUNCTION terms_of(kind text, ref text, identifier text, provider text, name text, phones text[])
RETURNS TABLE (term text, words text[], given text[]) LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT * FROM (
        SELECT own_term(kind, ref, name), NULL::text[],
               CASE kind WHEN 'counterparty' THEN ARRAY[identifier, provider, name] END
        UNION ALL SELECT identifier_term(identifier), NULL, NULL WHERE identifier <> ''
        UNION ALL SELECT phone_term(phone), NULL, NULL
        FROM unnest(phones || CASE kind WHEN 'counterparty' THEN identifier ELSE ref END) phone
        UNION ALL SELECT ':' || word, listed, NULL FROM name_words(name) listed, unnest(listed) word WHERE name <> ''
    ) every (term, words, given) WHERE term IS NOT NULL AND length(ref) <= 256;
END;

-- An imported counterparty has only a label: its identifier, provider and name, with spaces between.
CREATE FUNCTION imported_terms(kind text, ref text, details json)
RETURNS TABLE (term text, words text[], given text[]) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT terms.* FROM coalesce(details ->> 'label', '') label, json_extract_path(details, 'attributes') known,
    terms_of(
        kind, ref, coalesce(substring(label FROM '^[-+(). 0-9]*[0-9](?= |$)'), split_part(label, ' ', 1)), '',
        concat_ws(' ', known ->> 'name', known ->> 'full_name', nullif(label, '')),
        ARRAY[known ->> 'phone', known ->> 'msisdn', known ->> 'mobile']
    ) terms;
END;

-- A session keeps the plans that it made while the tables were empty. Forbidding a whole scan, and LIMIT,
-- keep each of these to one probe a party.
CREATE FUNCTION note_record_parties() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    WITH met AS (
        INSERT INTO account_owners
        SELECT * FROM (SELECT DISTINCT workspace_id, customer, coalesce(account, '') AS account FROM added) pair
        WHERE (
            SELECT true FROM account_owners known
            WHERE (known.customer, known.workspace_id, known.account) = (pair.customer, pair.workspace_id, pair.account)
            LIMIT 1
        ) IS NULL
        RETURNING *
    ), named AS (
        SELECT workspace_id, 'customer' AS kind, customer AS ref, '' AS identifier, '' AS provider, '' AS name FROM met
        UNION SELECT workspace_id, 'account', account, '', '', '' FROM met WHERE account <> ''
        UNION ALL SELECT DISTINCT workspace_id, 'counterparty', counterparty, coalesce(counterparty_identifier, ''),
            coalesce(counterparty_provider, ''), coalesce(counterparty_name, '')
        FROM added WHERE counterparty IS NOT NULL
    ), unknown AS MATERIALIZED (
        SELECT * FROM named WHERE (
            SELECT true FROM party_terms known
            WHERE (known.workspace_id, known.ref, known.kind) = (named.workspace_id, named.ref, named.kind)
                AND term = own_term(named.kind, named.ref, name) AND NOT is_imported
            LIMIT 1
        ) IS NULL
    )
    INSERT INTO party_terms
    SELECT workspace_id, kind, ref, false, terms.* FROM unknown, terms_of(kind, ref, identifier, provider, name, '{}') terms;
    RETURN NULL;
END $$;
CREATE TRIGGER note_parties AFTER INSERT ON records REFERENCING NEW TABLE AS added
EXECUTE FUNCTION note_record_parties();

-- An alert can come before its record is stored, and a case needs no record.
CREATE FUNCTION note_subject() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    PERFORM FROM party_terms
    WHERE (workspace_id, ref, kind) = (NEW.workspace_id, NEW.subject, NEW.subject_type)
        AND term = own_term(NEW.subject_type, NEW.subject, '');
    IF NOT FOUND THEN
        INSERT INTO party_terms SELECT NEW.workspace_id, NEW.subject_type, NEW.subject, false, * FROM terms_of(
            NEW.subject_type, NEW.subject, coalesce(nullif(NEW.subject_name, NEW.subject), ''), '', '', '{}');
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER note_subject AFTER INSERT ON alerts FOR EACH ROW EXECUTE FUNCTION note_subject();
CREATE TRIGGER note_subject AFTER INSERT ON cases FOR EACH ROW EXECUTE FUNCTION note_subject();

CREATE FUNCTION note_import() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    old_term text;
BEGIN
    IF OLD.details IS NOT NULL THEN
        FOR old_term IN SELECT term FROM imported_terms(OLD.kind, OLD.ref, OLD.details) LOOP
            DELETE FROM party_terms
            WHERE (workspace_id, term, ref, kind) = (OLD.workspace_id, old_term, OLD.ref, OLD.kind) AND is_imported;
        END LOOP;
    END IF;
    INSERT INTO party_terms SELECT NEW.workspace_id, NEW.kind, NEW.ref, true, * FROM imported_terms(NEW.kind, NEW.ref, NEW.details);
    RETURN NULL;
END $$;
CREATE TRIGGER note_added AFTER INSERT ON parties FOR EACH ROW WHEN (NEW.details IS NOT NULL)
EXECUTE FUNCTION note_import();
CREATE TRIGGER note_changed AFTER UPDATE OF details ON parties FOR EACH ROW EXECUTE FUNCTION note_import();

CREATE FUNCTION terms_from(workspace uuid, prefix text) RETURNS SETOF party_terms LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM party_terms WHERE workspace_id = workspace AND term >= prefix AND term < prefix || chr(1114111);
END;

-- Either spelling may be the one that lacks the calling code.
CREATE FUNCTION is_same_phone(term text, phone text) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN starts_with(term, phone) OR starts_with(phone, term) AND length(phone) - length(term) <= 3;

-- Each word that is asked for starts one of the name's.
CREATE FUNCTION has_words(words text[], asked text[]) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    name text := ' ' || array_to_string(words, ' ');
    word text;
BEGIN
    FOREACH word IN ARRAY asked LOOP
        IF strpos(name, ' ' || word) = 0 THEN
            RETURN false;
        END IF;
    END LOOP;
    RETURN true;
END $$;

-- The best matches first. Each way of matching gives up to `most` rows, or all if it is null. Parties repeat.
CREATE FUNCTION matching_parties(workspace uuid, wanted text, most integer) RETURNS TABLE (kind text, ref text)
LANGUAGE plpgsql STABLE ROWS 20
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
DECLARE
    phone text := phone_term(wanted);
    asked text[] := name_words(wanted);
    rarest text := asked[1];
BEGIN
    wanted := btrim(wanted);
    RETURN QUERY
    (SELECT kind, ref FROM terms_from(workspace, '=' || lower(wanted COLLATE "C")) ORDER BY term, kind DESC, ref LIMIT most)
    UNION ALL (SELECT kind, ref FROM terms_from(workspace, '!' || wanted || ' ') LIMIT 1)
    -- A placeholder, whose records are not stored.
    UNION ALL SELECT kind, ref FROM unnest(ARRAY['customer', 'account']) its_kind, LATERAL (
        SELECT kind, ref FROM parties
        WHERE workspace_id = workspace AND kind = its_kind AND ref >= wanted AND ref < wanted || chr(1114111)
        ORDER BY ref LIMIT most
    ) placeholder
    UNION ALL (
        SELECT kind, ref FROM terms_from(workspace, left(phone, 8))
        WHERE is_same_phone(term, phone)
        ORDER BY term, kind DESC, ref LIMIT most
    )
    UNION ALL (SELECT kind, ref FROM terms_from(workspace, identifier_term(wanted)) ORDER BY term, kind DESC, ref LIMIT most);

    IF cardinality(asked) > 1 THEN
        SELECT word INTO rarest FROM unnest(asked) word
        ORDER BY (SELECT count(*) FROM (SELECT FROM terms_from(workspace, ':' || word) LIMIT 200) sample),
            length(word) DESC
        LIMIT 1;
    END IF;
    RETURN QUERY SELECT kind, ref FROM terms_from(workspace, ':' || rarest)
    WHERE has_words(words, asked)
    ORDER BY term, kind DESC, ref LIMIT most;
END $$;

-- What is already stored. Forced security would hide it from the owner. Partitions are read through
-- their parent, so theirs does not apply.
ALTER TABLE records NO FORCE ROW LEVEL SECURITY;
ALTER TABLE parties NO FORCE ROW LEVEL SECURITY;
ALTER TABLE alerts NO FORCE ROW LEVEL SECURITY;
ALTER TABLE cases NO FORCE ROW LEVEL SECURITY;

INSERT INTO account_owners SELECT DISTINCT workspace_id, customer, coalesce(account, '') FROM records;

INSERT INTO party_terms
SELECT workspace_id, kind, ref, false, terms.* FROM (
    SELECT workspace_id, 'customer', customer, '', '', '' FROM account_owners
    UNION SELECT workspace_id, 'account', account, '', '', '' FROM account_owners WHERE account <> ''
    UNION SELECT workspace_id, 'counterparty', counterparty, coalesce(counterparty_identifier, ''),
        coalesce(counterparty_provider, ''), coalesce(counterparty_name, '')
    FROM records WHERE counterparty IS NOT NULL
    UNION SELECT workspace_id, subject_type, subject, coalesce(nullif(subject_name, subject), ''), '', '' FROM alerts
    UNION SELECT workspace_id, subject_type, subject, coalesce(nullif(subject_name, subject), ''), '', '' FROM cases
) named (workspace_id, kind, ref, identifier, provider, name), terms_of(kind, ref, identifier, provider, name, '{}') terms;

INSERT INTO party_terms
SELECT workspace_id, kind, ref, true, terms.* FROM parties, imported_terms(kind, ref, details) terms
WHERE details IS NOT NULL;

ALTER TABLE records FORCE ROW LEVEL SECURITY;
ALTER TABLE parties FORCE ROW LEVEL SECURITY;
ALTER TABLE alerts FORCE ROW LEVEL SECURITY;
ALTER TABLE cases FORCE ROW LEVEL SECURITY;
SELECT secure_table('account_owners', app => 'SELECT', system => 'SELECT, INSERT');
SELECT secure_table('party_terms', 'SELECT, INSERT, DELETE');
