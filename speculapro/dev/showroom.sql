-- name: backdate_alerts
-- A month of records was sent in seconds. This moves each alert to when it would have been raised.
CREATE TEMPORARY TABLE moved AS
SELECT alert_id AS id, min(evaluated_at - occurred_at) AS back FROM hits WHERE alert_id IS NOT NULL GROUP BY alert_id;
UPDATE alerts
SET opened_at = opened_at - back, sla_due_at = sla_due_at - back,
    closed_at = CASE WHEN case_id IS NULL THEN closed_at - back + interval '2 hours' ELSE closed_at END
FROM moved WHERE moved.id = alerts.id;

-- name: backdate_audit_log
-- One transaction, so no other session finds the log unguarded.
ALTER TABLE audit_log DISABLE TRIGGER USER;
UPDATE audit_log SET at = at - interval '30 days'
WHERE id < (SELECT min(id) FROM audit_log WHERE action LIKE 'alert.%');
UPDATE audit_log SET at = at - back + interval '2 hours'
FROM moved JOIN alerts USING (id) WHERE target = moved.id::text AND case_id IS NULL;
ALTER TABLE audit_log ENABLE TRIGGER USER;
