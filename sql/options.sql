CREATE SCHEMA app;
CREATE TABLE app.account (id int PRIMARY KEY, secret text);
CREATE TABLE "Odd, name" (id int);
CREATE TABLE sale (id int) PARTITION BY LIST (id);
CREATE TABLE sale_rest PARTITION OF sale DEFAULT;
SELECT FROM pg_create_logical_replication_slot('regress', 'pgrepack_fmt');
CREATE FUNCTION peek(VARIADIC options text[]) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT concat_ws(' ', op, table_name, old, new, origin)
    FROM pg_logical_slot_peek_binary_changes('regress', NULL, NULL, VARIADIC options), pgrepack_fmt.read_frames(data)
    WHERE op NOT IN ('begin', 'commit', 'schema')
$$;

INSERT INTO app.account VALUES (1, 'hidden');
DELETE FROM app.account;
INSERT INTO "Odd, name" VALUES (2);
SELECT FROM pg_replication_origin_create('regress_elsewhere');
SELECT FROM pg_replication_origin_session_setup('regress_elsewhere');
INSERT INTO sale VALUES (3);
SELECT FROM pg_replication_origin_session_reset();

SELECT peek('format-version', '1', 'compression', 'zstd:9');
SELECT peek('tables', 'APP.*', 'exclude-columns', 'account.secret', 'compression', 'none');
SELECT peek('tables', '"Odd, name", sale');
SELECT peek('exclude-tables', 'public.*', 'operations', 'delete');
SELECT peek('origins', 'none', 'operations', 'insert');
SELECT peek('origins', 'regress_elsewhere');

\set SHOW_CONTEXT never
SELECT peek('table', 'sale');
SELECT peek('format-version', '3');
SELECT peek('compression', 'gzip');
SELECT peek('operations', 'upsert');
SELECT peek('tables', '"open');
SELECT peek('exclude-columns', 'account.secrets');

SELECT FROM pg_drop_replication_slot('regress');
SELECT FROM pg_replication_origin_drop('regress_elsewhere');
