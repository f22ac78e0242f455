-- name: take_turn
SELECT WHERE pg_try_advisory_lock(hashtextextended('screening ' || %(workspace)s::uuid, 0));

-- name: take_changed
DELETE FROM screening_queue q WHERE ctid = ANY(ARRAY(
    SELECT ctid FROM screening_queue WHERE workspace_id = %(workspace)s AND due_at <= now()
    ORDER BY due_at LIMIT %(most)s
))
RETURNING id, kind, ref, is_designation,
    (SELECT details FROM parties WHERE (workspace_id, kind, ref) = (q.workspace_id, q.kind, q.ref));

-- name: lists
SELECT name, digest, threshold, due_since, screened_up_to FROM watchlists
WHERE workspace_id = %(workspace)s ORDER BY due_since;

-- name: customers
SELECT ref, details FROM parties
WHERE workspace_id = %(workspace)s AND kind = 'customer' AND ref > %(screened_up_to)s
ORDER BY ref LIMIT %(most)s;

-- name: advance
-- Not if the list or its threshold has changed since this step read them.
UPDATE watchlists
SET screened_up_to = %(last)s, screened = screened + %(named)s, nameless = nameless + %(nameless)s,
    due_since = CASE WHEN NOT %(has_ended)s THEN due_since END,
    screened_at = CASE WHEN %(has_ended)s THEN now() ELSE screened_at END
WHERE workspace_id = %(workspace)s
    AND (name, digest, threshold, screened_up_to) = (%(name)s, %(digest)s, %(threshold)s, %(screened_up_to)s);

-- name: added
SELECT entry, added_at FROM watchlist_entries
WHERE workspace_id = %(workspace)s AND list = %(list)s AND entry = ANY(%(entries)s::text[]);

-- name: expired
-- Retention leaves a mark for each of these hits that it removes.
SELECT id FROM unnest(%(ids)s::uuid[], %(subjects)s::text[]) found (id, subject)
WHERE EXISTS (SELECT FROM finding_marks WHERE mark = expired_mark(id, subject) AND workspace_id = %(workspace)s);
