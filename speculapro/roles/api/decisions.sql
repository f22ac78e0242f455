-- name: remember
-- In one order for every worker, so that two cannot deadlock.
INSERT INTO decisions (workspace_id, external_id, direction, content, type, status, details, answer)
SELECT %(workspace)s, external_id, direction, content, type, status, details, answer
FROM json_to_recordset(%(answers)s::json) AS (
    external_id text, direction text, content bigint, type text, status text, details bigint, answer json)
ORDER BY external_id, direction
ON CONFLICT DO NOTHING;
