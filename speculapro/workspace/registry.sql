-- name: create
INSERT INTO workspaces (id, name, currency, exponent, timezone, country, counterparty_key, four_eyes, wallets,
                        events_set_profile, keeps_first_fingerprints)
VALUES (%(id)s, %(name)s, %(currency)s, %(exponent)s, %(timezone)s, %(country)s, %(counterparty_key)s,
        %(four_eyes)s, %(wallets)s, %(events_set_profile)s, %(keeps_first_fingerprints)s);

-- name: find
SELECT * FROM find_workspace(%s);

-- name: find_several
SELECT found.* FROM unnest(%s::text[]) wanted, find_workspace(wanted) found;

-- name: unfinished_move
SELECT unfinished_move(%s);

-- name: list
SELECT * FROM workspaces ORDER BY name;

-- name: advance_setup
UPDATE workspaces SET setup_revision = setup_revision + 1 WHERE id = %(workspace)s;

-- name: share_generations
-- Advisory locks queue fairly. Overlapping FOR SHARE row locks could starve a rebuild for ever.
SELECT pg_advisory_xact_lock_shared(hashtextextended('generation ' || id, 0)) FROM unnest(%s::uuid[]) id;

-- name: share_names
-- The lock that `pass_over` shares, and that a new workspace takes.
SELECT pg_advisory_xact_lock_shared(hashtextextended('workspace ' || name, 0)) FROM unnest(%s::text[]) name;

-- name: lock_name
SELECT pg_advisory_xact_lock(hashtextextended('workspace ' || %s::text, 0));

-- name: generations
SELECT id, generation FROM workspaces WHERE id = ANY(%s);

-- name: lock_generation
SELECT pg_advisory_xact_lock(hashtextextended('generation ' || %(workspace)s::uuid, 0));

-- name: switch
UPDATE workspaces SET generation = %(to)s, setup_revision = setup_revision + 1
WHERE id = %(workspace)s AND generation = %(current)s;
