-- name: alike
-- Records that may be the other side of a transfer, under another ID.
SELECT DISTINCT external_id, customer FROM json_array_elements(%(asked)s::json) asked, LATERAL (
    SELECT external_id, customer FROM records
    WHERE customer = asked ->> 0 AND workspace_id = %(workspace)s AND direction = asked ->> 1
        AND occurred_at >= (asked ->> 2)::timestamptz AND occurred_at < (asked ->> 2)::timestamptz + interval '1 s'
        AND amount_minor = (asked ->> 3)::bigint
    OFFSET 0
) alike;
