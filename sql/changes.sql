-- Each kind of change, as read_frames shows it. The later tests use this function too.
CREATE EXTENSION pgrepack_fmt;
CREATE FUNCTION changes(VARIADIC options text[] DEFAULT '{}')
RETURNS TABLE (op text, "table" text, old jsonb, new jsonb, flags text[]) LANGUAGE sql AS $$
    SELECT op, table_name, old, new, flags
    FROM pg_logical_slot_get_binary_changes('regress', NULL, NULL, VARIADIC options), pgrepack_fmt.read_frames(data)
    WHERE op NOT IN ('begin', 'commit', 'schema')
$$;
CREATE TABLE item (id int PRIMARY KEY, name text, body text);
ALTER TABLE item ALTER body SET STORAGE EXTERNAL;
CREATE TABLE keyless (n int, note text);
SELECT FROM pg_create_logical_replication_slot('regress', 'pgrepack_fmt');

INSERT INTO item VALUES (1, 'one'), (2, NULL);
UPDATE item SET name = 'two' WHERE id = 2;
UPDATE item SET id = 3 WHERE id = 1;
DELETE FROM item WHERE id = 2;
TRUNCATE item, keyless RESTART IDENTITY;
SELECT * FROM changes();

-- What is rolled back never shows, and neither do temporary and unlogged tables.
BEGIN;
INSERT INTO item VALUES (1);
SAVEPOINT a;
INSERT INTO item VALUES (2);
ROLLBACK TO a;
CREATE TEMP TABLE passing AS SELECT 1;
CREATE UNLOGGED TABLE loose AS SELECT 1;
COMMIT;
SELECT * FROM changes();

-- An unchanged value is left out, and NULL is not. Under REPLICA IDENTITY FULL it is filled in.
UPDATE item SET body = repeat('x', 10000);
UPDATE item SET name = 'same body';
ALTER TABLE item REPLICA IDENTITY FULL;
UPDATE item SET name = NULL;
SELECT op, new - 'body' AS new, new ? 'body' AS has_body, length(new->>'body'), length(old->>'body') FROM changes();

-- A table with no key blocks nothing.
INSERT INTO keyless VALUES (1, 'a');
UPDATE keyless SET note = 'b';
DELETE FROM keyless;
SELECT * FROM changes();

SELECT FROM pg_logical_emit_message(false, 'outside', 'a');
SELECT FROM pg_logical_emit_message(true, 'inside', '\x00ff'::bytea);
SELECT op, flags, prefix, content
FROM pg_logical_slot_get_binary_changes('regress', NULL, NULL), pgrepack_fmt.read_frames(data);

-- An empty transaction sends nothing.
SELECT FROM txid_current();
SELECT count(*) FROM pg_logical_slot_get_binary_changes('regress', NULL, NULL), pgrepack_fmt.read_frames(data);

SELECT * FROM pgrepack_fmt.read_frames('not a frame');
SELECT FROM pg_drop_replication_slot('regress');
DROP TABLE item, keyless, loose;
