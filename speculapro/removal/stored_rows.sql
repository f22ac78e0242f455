-- name: read_to_the_end
SET LOCAL cursor_tuple_fraction = 1;

-- name: select
SELECT t.tableoid::regclass::text, t.ctid::text, {id}, (SELECT to_json(chosen)::text FROM (SELECT {fields}) chosen)
FROM {table} t WHERE t.workspace_id = %(workspace)s AND ({condition}) {lock};

-- name: remove
SELECT remove_rows(%(source)s::regclass, %(places)s::tid[]);

-- name: rewrite
SELECT rewrite_rows(%(source)s::regclass, %(places)s::tid[], %(columns)s, %(rows)s::json);

-- name: forget_hits
-- Only its ID keeps a listed customer's match from alerting again, so that is kept as a mark.
WITH going AS (
    SELECT id, subject, rule_id, shadow, evaluated_at FROM hits WHERE workspace_id = %(workspace)s AND id = ANY(%(ids)s)
), marked AS (
    INSERT INTO finding_marks (workspace_id, mark)
    SELECT %(workspace)s, expired_mark(id, subject) FROM going WHERE rule_id = %(listed_customer)s ON CONFLICT DO NOTHING
)
INSERT INTO count_changes
SELECT %(workspace)s, CASE WHEN shadow THEN 'shadow_hits' ELSE 'hits' END, date_bin('1 day', evaluated_at, 'epoch'),
    rule_id, -count(*)
FROM going GROUP BY 2, 3, 4;

-- name: forget_alerts
WITH going AS (
    SELECT * FROM alerts WHERE workspace_id = %(workspace)s AND id = ANY(%(ids)s)
), unlisted AS (
    DELETE FROM alert_rules WHERE workspace_id = %(workspace)s
        AND (rule_id, status, alert_id) IN (SELECT unnest(rules) COLLATE "C", status COLLATE "C", id FROM going)
)
INSERT INTO count_changes
SELECT %(workspace)s, name, at, key, -count(*) FROM going, counted_in(
    'alerts', urgency, assignee, quarter_hour(opened_at), quarter_hour(sla_due_at), quarter_hour(closed_at),
    disposition, rules
) GROUP BY 2, 3, 4;

-- name: forget_cases
INSERT INTO count_changes
SELECT %(workspace)s, name, at, key, -count(*) FROM cases, counted_in(
    'cases', urgency, assignee, quarter_hour(opened_at), quarter_hour(sla_due_at), quarter_hour(closed_at),
    disposition, NULL
) WHERE workspace_id = %(workspace)s AND id = ANY(%(ids)s) GROUP BY 2, 3, 4;
