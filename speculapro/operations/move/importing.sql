-- name: is_taken
SELECT EXISTS (SELECT FROM workspaces WHERE id = %s OR name = %s);

-- name: workspace
SELECT * FROM workspaces WHERE id = %s;

-- name: take_name
UPDATE workspaces SET name = %s WHERE id = %s;

-- name: pass_over_exported
-- On a topic that the source read too, workers that are behind must not count the exported records again.
-- Says whether they have already passed over any later ones.
WITH exported AS (
    SELECT * FROM json_to_recordset(%(positions)s::json) AS (topic_id text, partition integer, next_offset bigint)
), noted AS (
    INSERT INTO passed_over AS stored SELECT %(name)s, * FROM exported
    ON CONFLICT (name, topic_id, partition) DO UPDATE SET next_offset = greatest(stored.next_offset, excluded.next_offset)
)
SELECT EXISTS (
    SELECT FROM passed_over LEFT JOIN exported USING (topic_id, partition)
    WHERE name = %(name)s AND passed_over.next_offset > coalesce(exported.next_offset, 0)
);
