-- name: list
SELECT * FROM (
    SELECT id, subject_type, subject, subject_name, status, severity, hit_count, exposure_minor, rules,
           case_id AS "case", opened_at, updated_at, closed_at, closed_by, disposition, close_reason
    FROM alerts
    WHERE workspace_id = %(workspace)s
      AND (%(id)s::uuid IS NULL OR id = %(id)s)
      AND (%(since)s::timestamptz IS NULL OR updated_at >= %(since)s)
      AND (%(status)s::text IS NULL OR status = %(status)s)
      AND (%(severity)s::text IS NULL OR severity = %(severity)s)
      AND (%(subject)s::text IS NULL OR %(subject)s IN (subject, subject_name))
      AND (%(rule)s::text IS NULL OR %(rule)s = ANY(rules))
      AND (%(case)s::uuid IS NULL OR case_id = %(case)s)
    ORDER BY opened_at DESC, subject DESC LIMIT %(limit)s
) newest ORDER BY opened_at, subject;

-- name: close
UPDATE alerts
SET status = 'closed', closed_at = statement_timestamp(), updated_at = statement_timestamp(),
    closed_by = %(actor)s, disposition = %(disposition)s, close_reason = %(reason)s
WHERE workspace_id = %(workspace)s AND id = %(id)s;
