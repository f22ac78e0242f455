-- name: stored
-- The IDs reach an index, and the times rule out the other months.
SELECT w.name, external_id, direction, kafka_topic_id, kafka_partition, kafka_offset
FROM records JOIN workspaces w ON w.id = workspace_id
WHERE external_id = ANY(%(ids)s::text[])
  AND occurred_at = ANY(%(times)s::timestamptz[]) AND kafka_topic_id <> %(topic_id)s;
