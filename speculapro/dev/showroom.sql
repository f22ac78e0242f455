-- name: backdate
-- A month of records was sent in seconds. This moves each alert, and what was done to it, to when it would
-- have happened. Only the superuser of the demo's own database can do that to the audit log.
CREATE TEMPORARY TABLE moved AS
SELECT alert_id AS id, min(evaluated_at - occurred_at) AS back FROM hits WHERE alert_id IS NOT NULL GROUP BY alert_id;
UPDATE alerts
SET opened_at = opened_at - back, sla_due_at = sla_due_at - back,
    closed_at = CASE WHEN case_id IS NULL THEN closed_at - back + interval '2 hours' ELSE closed_at END
FROM moved WHERE moved.id = alerts.id;
SET session_replication_role = replica;
UPDATE audit_log SET at = at - interval '30 days'
WHERE id < (SELECT min(id) FROM audit_log WHERE action LIKE 'alert.%');
UPDATE audit_log SET at = at - back + interval '2 hours'
FROM moved JOIN alerts USING (id) WHERE target = moved.id::text AND case_id IS NULL;
