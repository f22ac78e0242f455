-- name: record
SELECT {columns} FROM {versions}
WHERE workspace_id = %(workspace)s AND customer = %(customer)s AND (occurred_at = %(occurred_at)s OR %(update)s > 0)
  AND external_id = %(external_id)s AND direction = %(direction)s AND number <= %(update)s
ORDER BY number;

-- name: entity
SELECT {columns} FROM {versions}
WHERE workspace_id = %(workspace)s AND occurred_at >= %(start)s AND occurred_at < %(end)s AND {entity}
  AND CASE WHEN kafka_topic_id = %(topic_id)s AND kafka_partition = %(partition)s
      THEN kafka_offset <= %(offset)s ELSE received_at <= %(evaluated_at)s END
ORDER BY occurred_at DESC, received_at DESC, kafka_partition DESC, kafka_offset DESC
LIMIT %(limit)s;
