-- name: list
SELECT id, CASE WHEN case_id IS NULL THEN 'cash' ELSE 'suspicious' END AS kind, case_id AS "case", cash_day, name,
    sha256, transactions, total_minor, cautions, prepared_at, prepared_by, filed_at, filed_by, reference
FROM reports WHERE workspace_id = %(workspace)s;

-- name: add
INSERT INTO reports (
    workspace_id, id, case_id, cash_day, name, sha256, transactions, total_minor, customers, cautions, prepared_by, content
) VALUES (
    %(workspace)s, %(id)s, %(case)s, %(cash_day)s, %(name)s, %(sha256)s, %(transactions)s, %(total_minor)s,
    %(customers)s, %(cautions)s, %(by)s, %(content)b
);

-- name: content
SELECT name, content FROM reports WHERE workspace_id = %(workspace)s AND id = %(id)s;

-- name: lock
SELECT FROM reports WHERE workspace_id = %(workspace)s AND id = %(id)s FOR NO KEY UPDATE;

-- name: file
UPDATE reports
SET filed_at = coalesce(filed_at, %(at)s, statement_timestamp()), filed_by = coalesce(filed_by, %(by)s),
    reference = %(reference)s
WHERE workspace_id = %(workspace)s AND id = %(id)s;
