-- name: waiting
SELECT name AS workspace, extract(epoch FROM now() - min(since))::float8 AS age_s FROM (
    SELECT workspace_id, asked_at AS since FROM erasures WHERE status = 'waiting'
    UNION ALL SELECT workspace_id, due_at FROM retention_periods WHERE due_at <= now()
) due JOIN workspaces ON id = workspace_id GROUP BY name ORDER BY min(since);
