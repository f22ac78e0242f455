-- name: show
SELECT sla_hours, second_person_closes, requires_sign_in FROM workspaces WHERE id = %(workspace)s;

-- name: set
UPDATE workspaces
SET sla_hours = sla_hours || %(hours)s::jsonb,
    second_person_closes = coalesce(%(second_person_closes)s, second_person_closes),
    requires_sign_in = coalesce(%(requires_sign_in)s, requires_sign_in)
WHERE id = %(workspace)s;
