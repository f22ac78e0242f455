-- name: versions
SELECT found.name, id, setup_revision FROM unnest(%s::text[]) wanted, find_workspace(wanted) found;
