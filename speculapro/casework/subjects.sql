-- name: lock
-- DO UPDATE locks a row that exists even when its WHERE lets nothing be written. Advisory locks
-- would do, but the server has room for only a few thousand.
INSERT INTO subjects (workspace_id, subject_type, subject)
SELECT %(workspace)s, pair ->> 0, pair ->> 1
FROM json_array_elements(%(subjects)s::json) WITH ORDINALITY AS wanted (pair, position)
ORDER BY position
ON CONFLICT (workspace_id, subject_type, subject) DO UPDATE SET subject = excluded.subject WHERE false;
