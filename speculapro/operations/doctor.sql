-- name: missing_grants
SELECT privilege || ' ON ' || name
FROM (VALUES
    ('progress', 'INSERT'), ('progress', 'UPDATE'), ('hits', 'INSERT'), ('alerts', 'INSERT'),
    ('alerts', 'UPDATE'), ('subjects', 'INSERT'), ('cases', 'UPDATE'), ('audit_log', 'INSERT'),
    ('deferred', 'INSERT'), ('deferred', 'DELETE'), ('hit_transactions', 'INSERT'), ('feed', 'INSERT'),
    ('count_changes', 'INSERT'), ('count_changes', 'DELETE'), ('counts', 'INSERT'), ('counts', 'UPDATE'),
    ('alert_rules', 'INSERT')
) AS needed (name, privilege)
WHERE NOT has_table_privilege(name, privilege);

-- name: unreadable
SELECT relname FROM pg_class
WHERE relkind IN ('r', 'p', 'S') AND relnamespace = current_schema()::regnamespace
    AND NOT has_table_privilege(oid, 'SELECT')
ORDER BY relname LIMIT 1;

-- name: durability_off
SELECT name FROM pg_settings WHERE name IN ('fsync', 'synchronous_commit') AND setting = 'off';

-- name: connections
SELECT count(*), current_setting('max_connections')::integer FROM pg_stat_activity WHERE datid IS NOT NULL;

-- name: users
SELECT count(DISTINCT email) FROM users WHERE disabled_at IS NULL;
