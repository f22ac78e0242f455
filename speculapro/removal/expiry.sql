-- name: cutoffs
SELECT now() - %(hits)s::interval AS hits, now() - %(cases)s::interval AS cases, now() - %(rebuild)s AS rebuilt_from,
    CASE WHEN %(records)s::interval IS NOT NULL THEN least(now() - %(records)s::interval, now() - %(lookback)s) END AS records;

-- name: needs
WITH held AS MATERIALIZED (
    SELECT customer FROM holds WHERE workspace_id = %(workspace)s AND released_at IS NULL
), filed AS MATERIALIZED (
    SELECT case_id, cash_day, customers, filed_at FROM reports WHERE workspace_id = %(workspace)s AND filed_at IS NOT NULL
), kept_cases AS MATERIALIZED (
    SELECT id, subject_type, subject, timestamptz 'infinity' AS until FROM cases
    WHERE workspace_id = %(workspace)s AND status = 'open' AND opened_at > '-infinity'
    UNION ALL
    SELECT id, subject_type, subject, filed_at FROM filed JOIN cases ON (workspace_id, id) = (%(workspace)s, case_id)
), open_alerts AS MATERIALIZED (
    SELECT id, subject_type, subject FROM alerts
    WHERE workspace_id = %(workspace)s AND status = 'open' AND opened_at > '-infinity'
), kept_alerts AS MATERIALIZED (
    SELECT id FROM open_alerts UNION SELECT alerts.id FROM kept_cases JOIN alerts ON case_id = kept_cases.id
), named (kind, ref, since, until) AS MATERIALIZED (
    SELECT 'customer' COLLATE "C", customer, timestamptz '-infinity', timestamptz 'infinity' FROM held
    UNION ALL SELECT subject_type, subject, '-infinity', 'infinity' FROM open_alerts
    UNION ALL SELECT subject_type, subject, '-infinity', until FROM kept_cases
    -- A day to either side covers every time zone.
    UNION ALL SELECT 'customer', unnest(customers), coalesce(cash_day - 1, '-infinity'), coalesce(cash_day + 2, filed_at)
    FROM filed
), needed AS MATERIALIZED (
    SELECT * FROM named
    UNION ALL SELECT 'account', account, since, until FROM named JOIN account_owners ON customer = ref
    WHERE kind = 'customer' AND workspace_id = %(workspace)s AND account <> ''
), held_hits AS MATERIALIZED (
    -- Those about someone else that show a held customer's payment.
    SELECT found.* FROM held JOIN records USING (customer), LATERAL (
        SELECT id, alert_id, workspace_id FROM hits WHERE external_id = records.external_id
        UNION ALL SELECT hit_id, alert_id, workspace_id FROM hit_transactions WHERE external_id = records.external_id
    ) found
    WHERE records.workspace_id = %(workspace)s AND found.workspace_id = %(workspace)s
)

-- name: cases_past
t.status = 'closed' AND t.opened_at > '-infinity' AND t.opened_at < %(cases)s AND t.closed_at < %(cases)s

-- name: subject_is_free
NOT EXISTS (SELECT FROM needed WHERE (kind, ref) = (t.subject_type, t.subject) AND t.opened_at BETWEEN since AND until)

-- name: cases_free
{subject_is_free} AND NOT EXISTS (SELECT FROM kept_cases WHERE id = t.id)
AND NOT EXISTS (SELECT FROM held_hits JOIN alerts ON alerts.id = alert_id WHERE case_id = t.id)
AND NOT EXISTS (SELECT FROM alerts WHERE case_id = t.id AND status = 'open')

-- name: alerts_past
t.status = 'closed' AND t.case_id IS NULL
AND t.opened_at > '-infinity' AND t.opened_at < %(hits)s AND t.closed_at < %(hits)s

-- name: alerts_free
{subject_is_free} AND NOT EXISTS (SELECT FROM held_hits WHERE alert_id = t.id)

-- name: hits_past
t.alert_id IS NULL AND t.evaluated_at < %(hits)s

-- name: hits_free
NOT EXISTS (
    SELECT FROM needed WHERE (kind, ref) = (t.subject_type COLLATE "C", t.subject) AND t.evaluated_at BETWEEN since AND until
) AND NOT EXISTS (SELECT FROM held_hits WHERE id = t.id)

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
    SELECT FROM webhooks WHERE workspace_id = %(workspace)s AND t.at >= starts_at AND coalesce(t.position > position, true)
)
AND NOT EXISTS (SELECT FROM deliveries WHERE workspace_id = %(workspace)s AND position = t.position)
AND NOT EXISTS (
    SELECT FROM needed
    WHERE (kind, ref) = (t.data ->> 'subject_type', t.data ->> 'subject') AND t.at BETWEEN since AND until
)

-- name: records_past
t.occurred_at < %(records)s

-- name: is_recent
t.occurred_at >= %(records)s OR t.received_at >= %(rebuilt_from)s

-- name: is_unneeded
NOT EXISTS (SELECT FROM needed WHERE (kind, ref) = ('customer', t.customer) AND t.occurred_at BETWEEN since AND until)
AND NOT EXISTS (SELECT FROM needed WHERE (kind, ref) = ('account', t.account) AND t.occurred_at BETWEEN since AND until)
AND NOT EXISTS (
    SELECT FROM needed WHERE (kind, ref) = ('counterparty', t.counterparty) AND t.occurred_at BETWEEN since AND until
)
AND NOT EXISTS (
    SELECT FROM needed WHERE kind <> 'counterparty' AND ref = coalesce(t.counterparty_customer, t.counterparty_identifier)
        AND t.occurred_at BETWEEN since AND until
)
AND NOT EXISTS (
    SELECT FROM hit_transactions shown JOIN kept_alerts ON kept_alerts.id = alert_id WHERE shown.external_id = t.external_id
)

-- name: records_free
-- A payment stays for as long as any of its updates or reversals does.
t.received_at < %(rebuilt_from)s AND {is_unneeded}
AND NOT EXISTS (
    SELECT FROM record_updates later
    WHERE (later.external_id, later.direction, later.workspace_id) = (t.external_id, t.direction, t.workspace_id)
        AND ({is_recent later} OR NOT {is_unneeded later})
)
AND NOT EXISTS (
    SELECT FROM records later
    WHERE later.status = 'reversal' AND coalesce(later.reverses COLLATE "C", later.external_id) = t.external_id
        AND (later.customer, later.workspace_id) = (t.customer, t.workspace_id) AND {is_recent later}
)

-- name: record_stays
EXISTS (
    SELECT FROM records first
    WHERE (first.external_id, first.direction, first.workspace_id) = (t.external_id, t.direction, t.workspace_id)
        AND NOT ({records_past first} AND {records_free first})
)

-- name: record_updates_past
t.ordered_at < %(records)s

-- name: record_updates_free
t.received_at < %(rebuilt_from)s AND {is_unneeded} AND NOT {record_stays}

-- name: record_ids_past
t.received_ms < (extract(epoch FROM %(records)s::timestamptz) * 1000)::bigint

-- name: record_ids_free
NOT {record_stays}

-- name: decisions_past
t.decided_at < %(records)s

-- name: decisions_free
NOT {record_stays}
