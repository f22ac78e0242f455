-- name: cutoffs
SELECT now() - %(records)s::interval AS records, now() - %(hits)s::interval AS hits, now() - %(cases)s::interval AS cases,
    now() - %(rebuild)s AS rebuilt_from, now() - %(lookback)s AS searched_from;

-- name: needs
-- One JSON object, with the time up to which each party, alert, case or hit is needed. As a table, it would be
-- read whole for every row wherever a condition is nested.
WITH filed AS MATERIALIZED (
    SELECT case_id, cash_day, customers, filed_at FROM reports WHERE workspace_id = %(workspace)s AND filed_at IS NOT NULL
), kept_cases AS MATERIALIZED (
    SELECT id, subject_type, subject, timestamptz 'infinity' AS until FROM cases
    WHERE workspace_id = %(workspace)s AND status = 'open' AND opened_at > '-infinity'
    UNION ALL
    SELECT id, subject_type, subject, filed_at FROM filed JOIN cases ON (workspace_id, id) = (%(workspace)s, case_id)
), open_alerts AS MATERIALIZED (
    SELECT id, subject_type, subject FROM alerts
    WHERE workspace_id = %(workspace)s AND status = 'open' AND opened_at > '-infinity'
), named (kind, ref, until) AS MATERIALIZED (
    SELECT 'customer' COLLATE "C", unnest(%(held)s::text[]) COLLATE "C", timestamptz 'infinity'
    UNION ALL SELECT 'counterparty', unnest(%(held_fingerprints)s::text[]), 'infinity'
    UNION ALL SELECT subject_type, subject, 'infinity' FROM open_alerts
    UNION ALL SELECT subject_type, subject, until FROM kept_cases
    UNION ALL SELECT 'customer', unnest(customers), filed_at FROM filed WHERE cash_day IS NULL
), held_hits AS MATERIALIZED (
    -- Whomever they are about, they show a held customer's payment.
    SELECT found.* FROM records, LATERAL (
        SELECT id, alert_id, workspace_id FROM hits WHERE external_id = records.external_id
        UNION ALL SELECT hit_id, alert_id, workspace_id FROM hit_transactions WHERE external_id = records.external_id
        OFFSET 0
    ) found
    WHERE records.workspace_id = %(workspace)s AND found.workspace_id = %(workspace)s
        AND (customer = ANY(%(held)s::text[]) OR counterparty = ANY(%(held_fingerprints)s::text[]))
), needs AS MATERIALIZED (
    SELECT coalesce(jsonb_object_agg(key, coalesce(until, 'infinity')), '{}') AS map FROM (
        SELECT key, max(until) AS until FROM (
            SELECT kind || ' ' || ref, until FROM named
            UNION ALL SELECT 'account ' || account, until FROM named, LATERAL (
                SELECT account FROM account_owners WHERE (customer, workspace_id) = (ref, %(workspace)s) OFFSET 0
            ) own WHERE kind = 'customer' AND account <> ''
            UNION ALL SELECT concat(cash_day, ' ', unnest(customers)), NULL FROM filed WHERE cash_day IS NOT NULL
            UNION ALL SELECT 'case ' || id, NULL FROM kept_cases
            UNION ALL SELECT 'alert ' || id, NULL FROM open_alerts
            UNION ALL SELECT 'alert ' || own.id, NULL FROM kept_cases, LATERAL (
                SELECT id FROM alerts WHERE case_id = kept_cases.id OFFSET 0
            ) own
            UNION ALL SELECT DISTINCT 'held ' || coalesce(alert_id, id), NULL::timestamptz FROM held_hits
        ) every (key, until) GROUP BY key
    ) latest
)

-- name: map
SELECT map FROM needs

-- name: cases_past
t.status = 'closed' AND t.opened_at > '-infinity' AND t.opened_at < %(cases)s AND t.closed_at < %(cases)s

-- name: subject_is_free
t.opened_at > coalesce(({map} ->> (t.subject_type || ' ' || t.subject))::timestamptz, '-infinity')

-- name: cases_free
{subject_is_free} AND NOT {map} ? ('case ' || t.id) AND NOT EXISTS (
    SELECT FROM alerts own WHERE case_id = t.id AND (own.status = 'open' OR {map} ? ('held ' || own.id)) OFFSET 0
)

-- name: alerts_past
t.status = 'closed' AND t.case_id IS NULL
AND t.opened_at > '-infinity' AND t.opened_at < %(hits)s AND t.closed_at < %(hits)s

-- name: alerts_free
{subject_is_free} AND NOT {map} ? ('held ' || t.id)

-- name: hits_past
t.alert_id IS NULL AND t.evaluated_at < %(hits)s

-- name: hits_free
t.evaluated_at > coalesce(({map} ->> (t.subject_type || ' ' || t.subject))::timestamptz, '-infinity')
AND NOT {map} ? ('held ' || t.id)

-- name: scheduled_runs_past
t.finished_at < %(hits)s

-- name: scheduled_runs_free
NOT EXISTS (SELECT FROM schedules WHERE (workspace_id, last_finished_at) = (t.workspace_id, t.finished_at))

-- name: feed_past
t.at < greatest(%(hits)s::timestamptz, %(cases)s::timestamptz)
AND t.at < CASE WHEN starts_with(t.type, 'case.') THEN %(cases)s::timestamptz ELSE %(hits)s::timestamptz END

-- name: feed_free
-- The newest stays, since the next position counts on from it.
t.position IS DISTINCT FROM (SELECT coalesce(max(position), 0) FROM feed WHERE workspace_id = %(workspace)s AND position IS NOT NULL)
AND NOT EXISTS (
    SELECT FROM webhooks hook WHERE workspace_id = %(workspace)s AND t.at >= starts_at AND (
        coalesce(t.position > hook.position, true)
        OR EXISTS (SELECT FROM deliveries WHERE (workspace_id, webhook_id, position) = (%(workspace)s, hook.id, t.position) OFFSET 0)
    ) OFFSET 0
)
AND t.at > coalesce(({map} ->> concat(t.data ->> 'subject_type', ' ', t.data ->> 'subject'))::timestamptz, '-infinity')

-- name: records_past
t.occurred_at < %(records)s

-- name: is_spare
-- Of one record or update, by itself. OFFSET keeps each EXISTS a probe.
t.occurred_at < least(%(records)s, %(searched_from)s) AND t.received_at < %(rebuilt_from)s AND NOT EXISTS (
    SELECT FROM unnest(ARRAY[
        'customer ' || t.customer, 'account ' || t.account, 'counterparty ' || t.counterparty,
        'customer ' || coalesce(t.counterparty_customer, t.counterparty_identifier), 'account ' || t.counterparty_identifier,
        concat((t.occurred_at AT TIME ZONE %(zone)s)::date, ' ', t.customer)
    ]) key WHERE t.occurred_at <= ({map} ->> key)::timestamptz OFFSET 0
) AND NOT EXISTS (
    SELECT FROM (
        SELECT alert_id FROM hits WHERE external_id = t.external_id
        UNION ALL SELECT alert_id FROM hit_transactions WHERE external_id = t.external_id OFFSET 0
    ) shown WHERE {map} ? ('alert ' || alert_id) OFFSET 0
)

-- name: records_free
-- A payment stays for as long as any of its updates or reversals does.
{is_spare} AND NOT EXISTS (
    SELECT FROM record_updates later
    WHERE (later.external_id, later.direction, later.workspace_id) = (t.external_id, t.direction, t.workspace_id)
        AND NOT {is_spare later} OFFSET 0
) AND NOT EXISTS (
    SELECT FROM records later
    WHERE later.status = 'reversal' AND coalesce(later.reverses COLLATE "C", later.external_id) = t.external_id
        AND (later.customer, later.workspace_id) = (t.customer, t.workspace_id) AND NOT {is_spare later} OFFSET 0
)

-- name: record_stays
EXISTS (
    SELECT FROM (SELECT * FROM records WHERE external_id = t.external_id OFFSET 0) first
    WHERE (first.direction, first.workspace_id) = (t.direction, t.workspace_id) AND NOT {records_free first} OFFSET 0
)

-- name: record_updates_past
t.ordered_at < %(records)s

-- name: record_updates_free
{is_spare} AND NOT {record_stays}

-- name: record_ids_past
t.received_ms < (extract(epoch FROM %(records)s::timestamptz) * 1000)::bigint

-- name: record_ids_free
NOT {record_stays}

-- name: decisions_past
t.decided_at < %(records)s

-- name: decisions_free
NOT {record_stays}
