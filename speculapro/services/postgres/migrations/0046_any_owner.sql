-- Functions such as live_api_keys run as the tables' owner, and read before a workspace is chosen. Their
-- policies named the role that ran the migration, which REASSIGN OWNED and pg_restore --no-owner leave as it is.
CREATE FUNCTION owns(target regclass) RETURNS boolean LANGUAGE sql STABLE
RETURN (SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = target);

CREATE FUNCTION let_owner_read(target regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- It is missing if a dump was restored where the earlier owner does not exist.
    EXECUTE format('DROP POLICY IF EXISTS owner_reads_all ON %s', target);
    -- The subquery is worked out once, and not for each row.
    EXECUTE format('CREATE POLICY owner_reads_all ON %1$s FOR SELECT USING ((SELECT owns(%1$L)))', target);
END $$;
REVOKE ALL ON FUNCTION let_owner_read FROM PUBLIC;

SELECT let_owner_read(name) FROM unnest('{api_keys, deferred, sessions, users}'::regclass[]) name;
