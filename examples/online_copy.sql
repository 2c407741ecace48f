-- Copies a table while its writers go on, and locks them out only for the last few changes.
--
--     psql -X -d shop -v from=orders -v to=orders_new -f online_copy.sql
--
-- The table "to" must exist and be empty. With -v compare=1 the two are compared under the lock.
-- Run this on the server's machine, as a user who may read the spool.
\set ON_ERROR_STOP on
\setenv DATABASE :DBNAME
\setenv FROM_TABLE :from
\setenv TO_TABLE :to
SELECT pgrepack_fmt.spool_start('online_copy', ARRAY[:'from'], temporary => true) AS spool \gset
\setenv SPOOL :spool

-- Each call takes what has come since the last one.
\set apply 'changecat apply -q -d "$DATABASE" --name "copy of $FROM_TABLE" --map "$FROM_TABLE=$TO_TABLE" "$SPOOL" && echo true || echo false'
\setenv APPLY :apply

-- The snapshot, and then ever shorter rounds.
SELECT end_lsn FROM pgrepack_fmt.spool_cut('online_copy') \gset
\set applied `sh -c "$APPLY"`
SELECT end_lsn FROM pgrepack_fmt.spool_cut('online_copy') \gset
\set applied `sh -c "$APPLY"`
SELECT end_lsn FROM pgrepack_fmt.spool_cut('online_copy') \gset
\set applied `sh -c "$APPLY"`

BEGIN;
LOCK :from IN EXCLUSIVE MODE;
SELECT clock_timestamp() AS locked_at, end_lsn FROM pgrepack_fmt.spool_cut('online_copy') \gset
\set applied `sh -c "$APPLY"`
\if :applied
    -- The tables are equal now. This is the place to swap their names.
    SELECT round(extract(epoch FROM clock_timestamp() - :'locked_at') * 1000) AS milliseconds_locked;
    \if :{?compare}
        \set same `changecat compare -q -d "$DATABASE" --target "$DATABASE" --table "$FROM_TABLE" --map "$FROM_TABLE=$TO_TABLE" >&2 && echo true || echo false`
        \if :same
            \echo the two tables have the same rows
        \else
            DO $$ BEGIN RAISE 'the copy differs'; END $$;
        \endif
    \endif
    COMMIT;
\else
    DO $$ BEGIN RAISE 'the copy failed'; END $$;
\endif
