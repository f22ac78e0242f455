-- name: pass_over
SELECT pass_over(%s, %s, %s::json);

-- name: passed_over
SELECT partition, next_offset FROM passed_over WHERE name = %s AND topic_id = %s;
