-- name: entity
SELECT {columns} FROM {versions}
WHERE workspace_id = %(workspace)s AND occurred_at >= %(start)s AND {entity}
  AND CASE WHEN kafka_topic_id = %(topic_id)s AND kafka_partition = %(partition)s
      THEN kafka_offset <= %(offset)s ELSE received_at <= %(evaluated_at)s END
ORDER BY occurred_at DESC, received_at DESC, kafka_partition DESC, kafka_offset DESC
LIMIT %(limit)s;

-- name: may_be
-- True of every JSON value that gives the key, and of few others.
CASE json_typeof({value})
    WHEN 'string' THEN strpos({value} #>> '{}', {key}) > 0
    WHEN 'number' THEN trim_scale(({value} #>> '{}')::numeric)::text = {key}
    ELSE {value} IS NOT NULL END

-- name: patience
SET LOCAL statement_timeout = '5s';
