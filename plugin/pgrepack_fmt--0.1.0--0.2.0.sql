\echo Use "ALTER EXTENSION pgrepack_fmt UPDATE" to load this file. \quit

ALTER TYPE change
    ADD ATTRIBUTE role text, ADD ATTRIBUTE acting_as text[], ADD ATTRIBUTE application text,
    ADD ATTRIBUTE client text, ADD ATTRIBUTE statements text[], ADD ATTRIBUTE epoch integer,
    ADD ATTRIBUTE reason text;

ALTER FUNCTION spool_start RENAME TO old_spool_start;
ALTER FUNCTION list_spools RENAME TO old_list_spools;

CREATE FUNCTION spool_start(
    name text, tables text[] DEFAULT NULL, snapshot boolean DEFAULT true, temporary boolean DEFAULT false,
    from_slot text DEFAULT NULL, exclude_tables text[] DEFAULT NULL, exclude_columns text[] DEFAULT NULL,
    operations text[] DEFAULT NULL, origins text[] DEFAULT NULL, change_selection boolean DEFAULT false,
    reseed boolean DEFAULT false
) RETURNS text
AS 'MODULE_PATHNAME', 'pgrepack_fmt_spool_start' LANGUAGE c;

CREATE FUNCTION spool_resnapshot(name text, tables text[] DEFAULT NULL) RETURNS batch
AS 'MODULE_PATHNAME', 'pgrepack_fmt_spool_resnapshot' LANGUAGE c;

CREATE FUNCTION list_spools() RETURNS TABLE (
    name text, state text, directory text, tables text[], temporary boolean, pid integer, "position" pg_lsn,
    lag bigint, batches bigint, bytes bigint, last_error text, selection text, epoch integer, stale jsonb,
    healing_problem text
)
AS 'MODULE_PATHNAME', 'pgrepack_fmt_list_spools' LANGUAGE c;

CREATE OR REPLACE VIEW spools AS SELECT * FROM list_spools();

REVOKE ALL ON FUNCTION spool_start, spool_resnapshot, list_spools FROM PUBLIC;

-- The two that are replaced keep their grants. Those are not the extension's own, or pg_dump would leave them out.
DO $$
DECLARE
    granted record;
BEGIN
    FOR granted IN
        SELECT new.oid, new.proacl, acl.grantee, acl.is_grantable
        FROM pg_proc old JOIN pg_proc new ON new.pronamespace = old.pronamespace AND old.proname = 'old_' || new.proname,
            aclexplode(old.proacl) acl
        WHERE old.oid IN ('old_spool_start'::regproc, 'old_list_spools'::regproc) AND acl.grantee <> old.proowner
    LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s %s', granted.oid::regprocedure,
            CASE granted.grantee WHEN 0 THEN 'PUBLIC' ELSE granted.grantee::regrole::text END,
            CASE WHEN granted.is_grantable THEN 'WITH GRANT OPTION' END);
        UPDATE pg_init_privs SET initprivs = granted.proacl WHERE classoid = 'pg_proc'::regclass AND objoid = granted.oid;
    END LOOP;
END $$;

DROP FUNCTION old_spool_start, old_list_spools;
