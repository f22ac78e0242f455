-- name: add
INSERT INTO attachments (workspace_id, id, case_id, name, sha256, added_by, content)
VALUES (%(workspace)s, %(attachment)s, %(case)s, %(name)s, %(sha256)s, %(actor)s, %(content)b);

-- name: list
SELECT id, name, octet_length(content) AS size, sha256, added_by, at FROM attachments
WHERE workspace_id = %(workspace)s AND case_id = %(case)s ORDER BY at;

-- name: content
SELECT name, content FROM attachments WHERE workspace_id = %(workspace)s AND case_id = %(case)s AND id = %(id)s;
