-- name: note_written
INSERT INTO written_generations VALUES (%(workspace)s, %(generation)s, now())
ON CONFLICT (workspace_id, generation) DO UPDATE SET written_at = excluded.written_at;

-- name: was_written
-- After this long without a record, the tallies have expired by themselves.
SELECT FROM written_generations
WHERE workspace_id = %(workspace)s AND generation = %(generation)s AND written_at > now() - interval '180 days';
