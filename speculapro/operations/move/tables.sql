-- name: tables
-- A month that was detached for the archive still has the column, but no longer belongs to the schema.
SELECT relname, relname ~ '^records_\d{4}_\d\d' AS is_detached,
    ARRAY(
        SELECT attname::text FROM pg_attribute
        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attname
    ),
    ARRAY(
        SELECT parent.relname::text FROM pg_constraint JOIN pg_class parent ON parent.oid = confrelid
        WHERE conrelid = c.oid AND confrelid <> c.oid
    )
FROM pg_class c
WHERE relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'workspaces'::regclass)
    AND relkind IN ('r', 'p') AND NOT relispartition
    AND (relname = 'workspaces' OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname = 'workspace_id'))
ORDER BY relname;

-- name: migrations
SELECT name FROM schema_migrations ORDER BY name COLLATE "C";

-- name: count
SELECT count(*) FROM {table} WHERE {key} = %s;
