-- name: fill
-- 90 days. Each customer has eight payments, each a hit, in one alert; three alerts in ten are open.
-- A fifth of the payments and hits are one agent's, in one alert, and a tenth go to one biller.
SELECT add_record_month(extract(year FROM day)::integer, extract(month FROM day)::integer)
FROM generate_series(now() - interval '91 days', now(), interval '1 day') day;

CREATE TEMPORARY TABLE made AS
SELECT n, who, 'c-' || who AS customer, 'p-' || n AS external_id, md5('alert' || who)::uuid AS alert_id,
       md5('hit' || n)::uuid AS hit_id, other, 1000 + n * 7919::bigint % 500000 AS amount_minor,
       CASE WHEN n % 3 = 0 THEN 'in' ELSE 'out' END AS direction,
       'rule_' || floor(30 * power((who * 31 + n % 2) % 1000 / 1000.0, 3)) AS rule_id,
       date_trunc('milliseconds', now() - interval '90 days' * (1 - n::float / {records})) AS at
FROM generate_series(1, {records}) n, LATERAL (
    SELECT CASE WHEN n % 5 = 0 THEN 0 ELSE 1 + ((n - n / 5 - 1) / 8) % ({records} / 10 - 1) END AS who,
           CASE WHEN n % 10 = 1 THEN 0 ELSE 1 + n * 104729::bigint % ({records} / 10 - 3) END AS other
) chosen;

CREATE FUNCTION pg_temp.name_of(n bigint) RETURNS text LANGUAGE sql
RETURN (ARRAY['Ama', 'Kofi', 'Esi', 'Yaw', 'Musa', 'Efua', 'Kojo'])[1 + n / 7 % 7]
    || ' ' || translate(left(md5((n % 5000)::text), 7), '0123456789', 'ghiklmnopr');

INSERT INTO parties (workspace_id, kind, ref, first_seen_at, details)
SELECT {workspace}, 'customer', customer, min(at), json_build_object('risk_rating', 'low', 'attributes',
    json_build_object('name', pg_temp.name_of(who), 'phone', '024' || lpad(who::text, 7, '0')))
FROM made GROUP BY who, customer;

INSERT INTO records (
    workspace_id, occurred_at, received_at, amount_minor, kafka_offset, kafka_partition, backfill, kafka_topic_id,
    external_id, direction, type, status, customer, account, original_amount, currency, counterparty,
    counterparty_identifier, counterparty_name, device
)
SELECT {workspace}, at, at, amount_minor, n, who % 64, false, 'topic', external_id, direction, 'transfer',
    'completed', customer, 'a-' || who, amount_minor / 100.0, 'GHS', md5('other' || other),
    '055' || lpad(other::text, 7, '0'), pg_temp.name_of(other * 3), md5('device' || who)
FROM made;

INSERT INTO hits (
    workspace_id, id, position, external_id, direction, occurred_at, evaluated_at, rule_id, version, severity, action,
    score, shadow, subject_type, subject, subject_name, alert_id, amount_minor, transaction, features, inputs
)
SELECT {workspace}, hit_id, 0, external_id, direction, at, at, rule_id, 1, 'medium', 'alert', 0, false, 'customer',
    customer, customer, alert_id, amount_minor, json_build_object(
        'customer', customer, 'account', 'a-' || who, 'type', 'transfer', 'channel', '', 'status', 'completed',
        'original_amount', (amount_minor / 100.0)::text, 'currency', 'GHS', 'counterparty', NULL, 'device', ''
    ), json_build_object('moved', 7000.5, 'payments', 4), json_build_object('params.total', 5000.0, 'params.least', 3)
FROM made;

CREATE TEMPORARY TABLE gathered AS
SELECT who, customer, alert_id, min(first_at) AS opened_at, sum(hits) AS hits, sum(minor) AS minor,
       array_agg(rule_id ORDER BY rule_id) AS rules,
       json_agg(json_build_object('rule', rule_id, 'version', 1, 'hits', hits, 'newest', md5('hit' || newest)::uuid))
           AS rule_hits,
       (ARRAY['low', 'medium', 'medium', 'medium', 'high', 'high', 'critical'])[1 + who % 7] AS severity,
       who * 37 % 100 < 30 AS is_open, CASE WHEN who % 3 > 0 THEN 'analyst' || who % 8 || '@bank.example' END AS assignee
FROM (
    SELECT who, customer, alert_id, rule_id, min(at) AS first_at, count(*) AS hits, sum(amount_minor) AS minor,
           max(n) AS newest
    FROM made GROUP BY 1, 2, 3, 4
) by_rule GROUP BY 1, 2, 3;

INSERT INTO cases (
    workspace_id, id, subject_type, subject, subject_name, status, priority, opened_at, sla_due_at, closed_at,
    disposition, assignee, escalated_at
)
SELECT {workspace}, md5('case' || who)::uuid, 'customer', customer, customer,
    CASE WHEN is_open THEN 'open' ELSE 'closed' END, severity, opened_at, deadline_for({workspace}, severity, opened_at),
    CASE WHEN NOT is_open THEN opened_at + interval '9 hours' END, CASE WHEN NOT is_open THEN 'inconclusive' END,
    assignee, CASE WHEN who % 110 = 0 THEN opened_at END
FROM gathered WHERE who % 11 = 0;

INSERT INTO case_events (workspace_id, case_id, event, actor, details)
SELECT workspace_id, id, 'note', 'analyst0@bank.example', json_build_object('text', 'Called the branch.')
FROM cases, generate_series(1, 5);

INSERT INTO alerts (
    workspace_id, id, subject_type, subject, subject_name, status, severity, hit_count, exposure_minor, rules,
    rule_hits, case_id, opened_at, updated_at, sla_due_at, closed_at, closed_by, disposition, close_reason, assignee
)
SELECT {workspace}, alert_id, 'customer', customer, customer, CASE WHEN is_open THEN 'open' ELSE 'closed' END,
    severity, hits, minor, rules, rule_hits, CASE WHEN who % 11 = 0 THEN md5('case' || who)::uuid END, opened_at,
    opened_at, deadline_for({workspace}, severity, opened_at),
    CASE WHEN NOT is_open THEN opened_at + interval '5 hours' END, CASE WHEN NOT is_open THEN 'analyst0@bank.example' END,
    CASE WHEN NOT is_open THEN CASE WHEN who % 13 = 0 THEN 'true_positive' ELSE 'false_positive' END END,
    CASE WHEN NOT is_open THEN 'School fees.' END, assignee
FROM gathered;

INSERT INTO audit_log (workspace_id, actor, os_user, host, action, target, reason, after, is_verified)
SELECT workspace_id, coalesce(assignee, 'analyst0@bank.example'), '', '', 'alert.close', id, close_reason,
    json_build_object('disposition', disposition), true
FROM alerts WHERE status = 'closed' ORDER BY opened_at;

INSERT INTO backtests (workspace_id, id, started_by, status, alive_until)
VALUES ({workspace}, md5('backtest')::uuid, 'analyst0@bank.example', 'cancelled', now());

SELECT fold_counts(NULL);  -- as stream workers do every few seconds

-- name: sizes
SELECT (SELECT count(*) FROM records), (SELECT count(*) FROM hits), (SELECT count(*) FROM alerts),
       (SELECT max(hit_count) FROM alerts);
