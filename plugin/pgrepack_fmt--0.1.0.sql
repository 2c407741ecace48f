\echo Use "CREATE EXTENSION pgrepack_fmt" to load this file. \quit

CREATE TYPE change AS (
    xid bigint, lsn pg_lsn, commit_time timestamptz, origin text, op text, schema_name text, table_name text,
    old jsonb, new jsonb, flags text[], prefix text, content bytea
);

CREATE TYPE batch AS (number bigint, file text, start_lsn pg_lsn, end_lsn pg_lsn);

CREATE FUNCTION read_frames(frames bytea) RETURNS SETOF change
AS 'MODULE_PATHNAME', 'pgrepack_fmt_read_frames' LANGUAGE c STRICT;

CREATE FUNCTION spool_start(
    name text, tables text[] DEFAULT NULL, snapshot boolean DEFAULT true, temporary boolean DEFAULT false,
    from_slot text DEFAULT NULL
) RETURNS text
AS 'MODULE_PATHNAME', 'pgrepack_fmt_spool_start' LANGUAGE c;

CREATE FUNCTION spool_cut(name text, upto pg_lsn DEFAULT NULL) RETURNS batch
AS 'MODULE_PATHNAME', 'pgrepack_fmt_spool_cut' LANGUAGE c;

CREATE FUNCTION spool_stop(name text) RETURNS batch
AS 'MODULE_PATHNAME', 'pgrepack_fmt_spool_stop' LANGUAGE c;

CREATE FUNCTION spool_drop(name text, delete_files boolean DEFAULT false) RETURNS void
AS 'MODULE_PATHNAME', 'pgrepack_fmt_spool_drop' LANGUAGE c;

CREATE FUNCTION read_spool(name text, start text DEFAULT NULL, "end" text DEFAULT NULL) RETURNS SETOF change
AS 'MODULE_PATHNAME', 'pgrepack_fmt_read_spool' LANGUAGE c;

CREATE FUNCTION read_spool(name text, start pg_lsn, "end" pg_lsn DEFAULT NULL) RETURNS SETOF change
AS 'MODULE_PATHNAME', 'pgrepack_fmt_read_spool' LANGUAGE c;

CREATE FUNCTION read_spool(name text, start timestamptz, "end" timestamptz DEFAULT NULL) RETURNS SETOF change
AS 'MODULE_PATHNAME', 'pgrepack_fmt_read_spool' LANGUAGE c;

CREATE FUNCTION list_spools() RETURNS TABLE (
    name text, state text, directory text, tables text[], temporary boolean, pid integer, "position" pg_lsn,
    lag bigint, batches bigint, bytes bigint, last_error text
)
AS 'MODULE_PATHNAME', 'pgrepack_fmt_list_spools' LANGUAGE c;

CREATE VIEW spools AS SELECT * FROM list_spools();

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA @extschema@ FROM PUBLIC;
