-- name: is_owner
SELECT has_table_privilege('workspaces', 'TRUNCATE');

-- name: take_turn
-- For the session. It waits a little, since the session of a process that was killed ends only with its statement.
SELECT set_config('lock_timeout', '5s', true), set_config('statement_timeout', '0', false),
    pg_advisory_lock(hashtextextended('move ' || %s::text, 0));

-- name: latest
SELECT number, kind, workspace, name, generation, export, files_done, finished_at IS NOT NULL FROM moves
WHERE name = %s ORDER BY number DESC LIMIT 1;

-- name: start
-- A deletion takes the place of an unfinished import.
WITH given_up AS (DELETE FROM moves WHERE name = %(name)s AND finished_at IS NULL)
INSERT INTO moves (kind, workspace, name, generation, export, actor, reason)
VALUES (%(kind)s, %(workspace)s, %(name)s, %(generation)s, %(export)s, %(actor)s, %(reason)s)
RETURNING number, kind, workspace, name, generation, export, files_done, false;

-- name: note_file
UPDATE moves SET files_done = files_done + 1 WHERE number = %s;

-- name: finish
UPDATE moves SET finished_at = clock_timestamp() WHERE number = %s AND finished_at IS NULL;
