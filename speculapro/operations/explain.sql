-- name: record
SELECT {columns} FROM records
WHERE workspace_id = %(workspace)s AND customer = %(customer)s AND occurred_at = %(occurred_at)s
  AND external_id = %(external_id)s AND direction = %(direction)s;

-- name: entity
-- With no upper bound, because a later record that came earlier moves the entity's clock.
SELECT {columns} FROM records
WHERE workspace_id = %(workspace)s AND occurred_at >= %(start)s AND {entity}
  AND CASE WHEN kafka_topic_id = %(topic_id)s AND kafka_partition = %(partition)s
      THEN kafka_offset <= %(offset)s ELSE received_at <= %(evaluated_at)s END
ORDER BY occurred_at, received_at, kafka_partition, kafka_offset;
