-- name: take_turn
-- If this host dies, the server would otherwise keep the lock for hours.
SELECT set_config('tcp_keepalives_idle', '60', false), set_config('tcp_keepalives_interval', '10', false)
WHERE pg_try_advisory_lock(hashtextextended('removal ' || %(workspace)s::uuid, 0));

-- name: erasures
SELECT id::text FROM erasures WHERE workspace_id = %(workspace)s AND status = 'waiting' ORDER BY asked_at;

-- name: is_retention_due
SELECT FROM retention_periods WHERE workspace_id = %(workspace)s AND due_at <= now();
