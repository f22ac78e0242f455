-- name: known_marks
SELECT wanted FROM unnest(%(marks)s::bytea[]) wanted,
LATERAL (SELECT FROM finding_marks WHERE mark = wanted AND workspace_id = %(workspace)s LIMIT 1) known;

-- name: add_marks
INSERT INTO finding_marks (workspace_id, mark) SELECT %(workspace)s, unnest(%(marks)s::bytea[]);
