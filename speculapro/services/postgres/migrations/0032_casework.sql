CREATE FUNCTION urgency_of(severity text) RETURNS integer LANGUAGE sql IMMUTABLE
RETURN array_position(ARRAY['critical', 'high', 'medium', 'low'], severity);

CREATE FUNCTION deadline_for(workspace uuid, severity text, start timestamptz) RETURNS timestamptz LANGUAGE sql STABLE
RETURN (SELECT start + make_interval(hours => (sla_hours ->> severity)::integer) FROM workspaces WHERE id = workspace);

-- Under row-level security a page can start within an index only by a plain column, hence the generated ones.
ALTER TABLE alerts
    ADD COLUMN assignee text,
    ADD COLUMN sla_due_at timestamptz,  -- NULL if it was closed before alerts had deadlines
    ADD COLUMN missed_earlier boolean NOT NULL DEFAULT false,  -- a deadline from before it was reopened
    ADD COLUMN closer_is_verified boolean NOT NULL DEFAULT false,
    ADD COLUMN rule_hits json NOT NULL DEFAULT '[]',  -- for each rule version, how many hits and the newest
    ADD COLUMN urgency integer GENERATED ALWAYS AS (urgency_of(severity)) STORED,
    ADD COLUMN due_order timestamptz GENERATED ALWAYS AS (coalesce(sla_due_at, opened_at)) STORED,
    -- Eight steps to each doubling. An index on the exposure itself would have to change with every hit.
    ADD COLUMN exposure_step integer GENERATED ALWAYS AS (floor(11.5 * ln(greatest(exposure_minor::float8, 1)))) STORED;
ALTER TABLE cases
    ADD COLUMN assignee text,
    ADD COLUMN missed_earlier boolean NOT NULL DEFAULT false,
    ADD COLUMN escalated_at timestamptz,
    ADD COLUMN closed_by text,
    ADD COLUMN closer_is_verified boolean NOT NULL DEFAULT false,
    ADD COLUMN close_reason text,
    ADD COLUMN close_request json,  -- waiting for a second person
    ADD COLUMN urgency integer GENERATED ALWAYS AS (urgency_of(priority)) STORED,
    ADD COLUMN due_order timestamptz GENERATED ALWAYS AS (sla_due_at) STORED;

CREATE TABLE attachments (
    workspace_id uuid NOT NULL,
    id uuid NOT NULL,
    case_id uuid NOT NULL,
    name text NOT NULL,
    sha256 text NOT NULL,
    added_by text NOT NULL,
    login text NOT NULL,
    at timestamptz NOT NULL,
    content bytea NOT NULL,
    PRIMARY KEY (workspace_id, id),
    FOREIGN KEY (workspace_id, case_id) REFERENCES cases
);
CREATE INDEX attachments_by_case ON attachments (case_id);
SELECT make_append_only('attachments');

-- Finds a rule's alerts, which under row-level security no index on the array can.
CREATE TABLE alert_rules (
    workspace_id uuid NOT NULL,
    rule_id text COLLATE "C" NOT NULL,
    status text COLLATE "C" NOT NULL,
    alert_id uuid NOT NULL,
    PRIMARY KEY (workspace_id, rule_id, status, alert_id)
);
CREATE FUNCTION note_alert_rules() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    gone alert_rules;
BEGIN
    IF TG_OP = 'INSERT' THEN
        INSERT INTO alert_rules SELECT workspace_id, unnest(rules), status, id FROM added;
        RETURN NULL;
    END IF;
    INSERT INTO alert_rules
    SELECT workspace_id, unnest(rules), status, id FROM added EXCEPT SELECT workspace_id, unnest(rules), status, id FROM removed;
    FOR gone IN
        SELECT workspace_id, unnest(rules), status, id FROM removed EXCEPT SELECT workspace_id, unnest(rules), status, id FROM added
    LOOP
        DELETE FROM alert_rules
        WHERE (workspace_id, rule_id, status, alert_id) = (gone.workspace_id, gone.rule_id, gone.status, gone.alert_id);
    END LOOP;
    RETURN NULL;
END $$;
CREATE TRIGGER note_rules_added AFTER INSERT ON alerts
REFERENCING NEW TABLE AS added EXECUTE FUNCTION note_alert_rules();
CREATE TRIGGER note_rules_changed AFTER UPDATE ON alerts
REFERENCING NEW TABLE AS added OLD TABLE AS removed EXECUTE FUNCTION note_alert_rules();

-- Writers only append changes, so that none waits for another. Stream workers add them to `counts`.
--   name                               key                    at
--   hits, shadow_hits                  the rule               the UTC day
--   outcomes                           disposition and rule   1970
--   alerts open, cases open            urgency and assignee   1970
--   ... opened, ... closed             ''                     the quarter of an hour, which suits every time zone
--   ... open since, ... open until     ''                     that of the opening, or the deadline
CREATE TABLE counts (
    workspace_id uuid NOT NULL,
    name text COLLATE "C" NOT NULL,
    at timestamptz NOT NULL,
    key text COLLATE "C" NOT NULL,
    amount bigint NOT NULL,
    PRIMARY KEY (workspace_id, name, at, key)
) WITH (fillfactor = 80);
CREATE TABLE count_changes (LIKE counts) WITH (vacuum_truncate = false);  -- truncating would lock writers out
CREATE INDEX count_changes_by_workspace ON count_changes (workspace_id);

-- Exact whenever it is read. One of them may come in several rows, to be summed.
CREATE FUNCTION counts_of(workspace uuid) RETURNS SETOF counts LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM counts WHERE workspace_id = workspace
    UNION ALL SELECT * FROM count_changes WHERE workspace_id = workspace;
END;

CREATE FUNCTION fold_counts(most bigint) RETURNS void LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    IF pg_try_advisory_xact_lock(hashtextextended('counts', 0)) THEN
        WITH noted AS (DELETE FROM count_changes WHERE ctid = ANY(ARRAY(SELECT ctid FROM count_changes LIMIT most)) RETURNING *)
        INSERT INTO counts AS stored
        SELECT workspace_id, name, at, key, sum(amount) FROM noted GROUP BY workspace_id, name, at, key
        ON CONFLICT (workspace_id, name, at, key) DO UPDATE SET amount = stored.amount + excluded.amount;
    END IF;
END $$;

CREATE FUNCTION quarter_hour(moment timestamptz) RETURNS timestamptz LANGUAGE sql IMMUTABLE
RETURN date_bin('15 minutes', moment, timestamptz '1970-01-01 00:00Z');

-- What one alert or case counts towards.
CREATE FUNCTION counted_in(
    noun text, urgency integer, assignee text, opened timestamptz, due timestamptz, closed timestamptz,
    disposition text, rules text[]
) RETURNS TABLE (name text, at timestamptz, key text) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT noun || ' ' || state, moment, label FROM (VALUES
        (true, 'opened', opened, ''),
        (closed IS NOT NULL, 'closed', closed, ''),
        (closed IS NULL, 'open', timestamptz 'epoch', concat(urgency, ' ', assignee)),
        (closed IS NULL AND due IS NOT NULL, 'open until', due, ''),
        (closed IS NULL, 'open since', opened, '')
    ) each (applies, state, moment, label) WHERE applies
    UNION ALL
    SELECT 'outcomes', 'epoch', disposition || ' ' || rule FROM unnest(rules) rule WHERE disposition IS NOT NULL;
END;

-- Most updates only add hits, and cancel out in the inner grouping. `source` gives rows with a `sign`.
CREATE FUNCTION counting_statement(noun text, source text) RETURNS text LANGUAGE sql STABLE
RETURN format($$
    INSERT INTO count_changes
    SELECT workspace_id, name, at, key, sum(amount) FROM (
        SELECT workspace_id, urgency, assignee, quarter_hour(opened_at) AS opened, quarter_hour(sla_due_at) AS due,
               quarter_hour(closed_at) AS closed, disposition, %s AS rules, sum(sign) AS amount
        FROM (%s) changed GROUP BY 1, 2, 3, 4, 5, 6, 7, 8 HAVING sum(sign) <> 0
    ) alike, counted_in(%L, urgency, assignee, opened, due, closed, disposition, rules)
    GROUP BY workspace_id, name, at, key HAVING sum(amount) <> 0
$$, CASE noun WHEN 'alerts' THEN 'CASE WHEN disposition IS NOT NULL THEN rules END' ELSE 'NULL::text[]' END, source, noun);

CREATE FUNCTION count_hits() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO count_changes
    SELECT workspace_id, CASE WHEN shadow THEN 'shadow_hits' ELSE 'hits' END,
           date_bin('1 day', evaluated_at, 'epoch'), rule_id, count(*)
    FROM added GROUP BY 1, 2, 3, 4;
    RETURN NULL;
END $$;
CREATE TRIGGER count_added AFTER INSERT ON hits REFERENCING NEW TABLE AS added EXECUTE FUNCTION count_hits();

-- What is already stored. Forced security would hide it from the owner, and the triggers would call it a change.
ALTER TABLE alerts NO FORCE ROW LEVEL SECURITY, DISABLE TRIGGER USER;
ALTER TABLE cases NO FORCE ROW LEVEL SECURITY, DISABLE TRIGGER USER;
ALTER TABLE hits NO FORCE ROW LEVEL SECURITY;
ALTER TABLE case_events NO FORCE ROW LEVEL SECURITY;

UPDATE alerts SET sla_due_at = deadline_for(workspace_id, severity, now()) WHERE status = 'open';

UPDATE alerts SET rule_hits = listed FROM (
    SELECT workspace_id, alert_id, json_agg(
        json_build_object('rule', rule_id, 'version', version, 'hits', hits, 'newest', id) ORDER BY first_at, rule_id
    ) AS listed
    FROM (
        SELECT DISTINCT ON (workspace_id, alert_id, rule_id, version) workspace_id, alert_id, rule_id, version, id,
               count(*) OVER alike AS hits, min(evaluated_at) OVER alike AS first_at
        FROM hits WHERE alert_id IS NOT NULL
        WINDOW alike AS (PARTITION BY workspace_id, alert_id, rule_id, version)
        ORDER BY workspace_id, alert_id, rule_id, version, evaluated_at DESC, position DESC
    ) by_version GROUP BY workspace_id, alert_id
) by_alert WHERE (alerts.workspace_id, id) = (by_alert.workspace_id, alert_id);

INSERT INTO alert_rules SELECT workspace_id, unnest(rules), status, id FROM alerts;

UPDATE cases SET closed_by = actor, close_reason = details ->> 'reason'
FROM case_events e WHERE (e.workspace_id, case_id, event) = (cases.workspace_id, cases.id, 'closed');

INSERT INTO count_changes
SELECT workspace_id, CASE WHEN shadow THEN 'shadow_hits' ELSE 'hits' END,
       date_bin('1 day', evaluated_at, 'epoch'), rule_id, count(*)
FROM hits GROUP BY 1, 2, 3, 4;

DO $$
DECLARE
    noun text;
BEGIN
    FOREACH noun IN ARRAY ARRAY['alerts', 'cases'] LOOP
        EXECUTE counting_statement(noun, format('SELECT *, 1 AS sign FROM %I', noun));
        EXECUTE format($make$
            CREATE FUNCTION count_%1$s() RETURNS trigger LANGUAGE plpgsql AS $body$
            BEGIN
                IF TG_OP = 'INSERT' THEN %2$s; ELSE %3$s; END IF;
                RETURN NULL;
            END $body$;
            CREATE TRIGGER count_added AFTER INSERT ON %1$I
            REFERENCING NEW TABLE AS added EXECUTE FUNCTION count_%1$s();
            CREATE TRIGGER count_changed AFTER UPDATE ON %1$I
            REFERENCING NEW TABLE AS added OLD TABLE AS removed EXECUTE FUNCTION count_%1$s();
        $make$,
            noun,
            counting_statement(noun, 'SELECT *, 1 AS sign FROM added'),
            counting_statement(noun, 'SELECT *, 1 AS sign FROM added UNION ALL SELECT *, -1 FROM removed'));

        -- The queue's orders. As in every listing's index, `> '-infinity'` keeps other statements off them.
        EXECUTE format($make$
            CREATE INDEX %1$s_by_urgency ON %1$I (workspace_id, status, urgency, due_order, id)
            WHERE opened_at > '-infinity';
            CREATE INDEX %1$s_by_deadline ON %1$I (workspace_id, status, due_order) WHERE opened_at > '-infinity';
            CREATE INDEX %1$s_by_assignee ON %1$I (workspace_id, assignee, status, urgency, due_order, id)
            WHERE opened_at > '-infinity' AND assignee IS NOT NULL;
        $make$, noun);
    END LOOP;
END $$;
DROP FUNCTION counting_statement;
SELECT fold_counts(NULL);

ALTER TABLE alerts FORCE ROW LEVEL SECURITY, ENABLE TRIGGER USER;
ALTER TABLE cases FORCE ROW LEVEL SECURITY, ENABLE TRIGGER USER;
ALTER TABLE hits FORCE ROW LEVEL SECURITY;
ALTER TABLE case_events FORCE ROW LEVEL SECURITY;
SELECT secure_table('alert_rules', 'SELECT, INSERT, DELETE');
SELECT secure_table('counts', app => 'SELECT', system => 'SELECT, INSERT, UPDATE');
SELECT secure_table('count_changes', app => 'SELECT, INSERT', system => 'SELECT, INSERT, DELETE');

CREATE INDEX alerts_by_exposure ON alerts (workspace_id, status, exposure_step) WHERE opened_at > '-infinity';
CREATE INDEX cases_for_officers ON cases (workspace_id, urgency, due_order, id)
WHERE opened_at > '-infinity' AND status = 'open' AND (escalated_at IS NOT NULL OR close_request IS NOT NULL);
CREATE INDEX hits_in_alert_order ON hits (alert_id, evaluated_at, position) WHERE alert_id IS NOT NULL;
CREATE INDEX audit_log_by_action ON audit_log (workspace_id, action COLLATE "C", id);
