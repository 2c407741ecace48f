-- What the golden files were made from.
-- @before
CREATE TYPE mood AS ENUM ('low', 'high');
CREATE TABLE every (id int PRIMARY KEY, b bool, i2 int2, i8 int8, f4 float4, f8 float8, n numeric, t text, c char(8),
    y bytea, u uuid, d date, tm time, ts timestamp, tz timestamptz, iv interval, j json, jb jsonb, a int[], m mood);
CREATE TABLE whole (id int, packed text COMPRESSION pglz, fast text COMPRESSION lz4);
ALTER TABLE whole REPLICA IDENTITY FULL;
CREATE TABLE sale (id int PRIMARY KEY, note text) PARTITION BY RANGE (id);
CREATE TABLE sale_low PARTITION OF sale FOR VALUES FROM (0) TO (100);
CREATE TABLE bare (n int);
INSERT INTO sale VALUES (1, 'in the snapshot');
SELECT pg_replication_origin_create('elsewhere');
-- @first
INSERT INTO every VALUES (1, true, -32768, 9223372036854775807, 1.5e-40, 0.1, 12.340, 'zażółć "\', 'pad', '\x00ff',
    '01234567-89ab-cdef-0123-456789abcdef', '0044-03-15 BC', '24:00', 'infinity', '2027-01-02 03:04:05.678+01',
    '1 year -2 days 00:00:00.5', '{"a":  1}', '{"b": [1.0, null]}', '{1,NULL}', 'high');
INSERT INTO every (id, f4, f8, n) VALUES (2, 'NaN', '-Infinity', 'NaN'), (3, 0, '-0', 1234567890123456789012.5);
INSERT INTO every (id, i2, i8, n, t, d, ts) SELECT i, i * 7 % 5, (ARRAY[1, 5e12, -3e15])[i * i % 7 % 3 + 1], i * 0.25,
    CASE WHEN i % 5 > 0 THEN 'kind ' || i * i % 3 END, date '2027-01-01' + i, timestamp '2027-01-01' + i * i * interval '1 min'
    FROM generate_series(10, 209) i;
INSERT INTO whole VALUES (1, repeat('pglz ', 900), repeat('lz4 ', 900));
UPDATE whole SET id = 2;
UPDATE every SET y = '\x8950475245504143' || '\x4b5f464d54001afe'::bytea WHERE id = 2;
-- @second
INSERT INTO sale SELECT 2, string_agg(md5(i::text), '') FROM generate_series(1, 80) i;
UPDATE sale SET id = 3 WHERE id = 2;
DELETE FROM every WHERE id > 200;
SELECT pg_logical_emit_message(false, 'outside', 'a transaction');
SELECT pg_replication_origin_session_setup('elsewhere');
BEGIN;
INSERT INTO bare VALUES (1), (1);
SELECT pg_logical_emit_message(true, 'inside', 'one');
COMMIT;
SELECT pg_replication_origin_session_reset();
-- @third
ALTER TABLE sale ADD price numeric(6, 2) DEFAULT 1.5;
ALTER TABLE whole ALTER id TYPE bigint USING id * 10;
ALTER TYPE mood ADD VALUE 'middle' BEFORE 'high';
UPDATE every SET m = 'middle' WHERE id = 1;
TRUNCATE bare RESTART IDENTITY;
DROP TABLE bare;
-- @large
CREATE TABLE large (v text);
ALTER TABLE large ALTER v SET STORAGE EXTERNAL;
INSERT INTO large VALUES (repeat('in pieces ', 500000));
SELECT pg_logical_emit_message(true, 'large', repeat('m', 3000000));
