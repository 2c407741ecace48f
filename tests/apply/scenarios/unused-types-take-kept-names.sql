-- A copy keeps dropped types. Others take their names, change while no table needs them, and are used at last.
-- @source
CREATE TYPE pair AS (a int, b int);
CREATE TYPE span AS (a int, b int);
CREATE TYPE mood AS ENUM ('calm');
CREATE DOMAIN code AS int;
CREATE TABLE t (id int PRIMARY KEY, p pair, s span, m mood, c code);
INSERT INTO t VALUES (1, '(1,2)', '(3,4)', 'calm', 5);
-- @changes
DROP TYPE pair, span, mood, code CASCADE;
CREATE VIEW pair AS SELECT 'x'::text AS x;
CREATE TYPE span AS (x text);
CREATE TYPE mood AS ENUM ('up', 'down');
CREATE DOMAIN code AS text;
ALTER VIEW pair RENAME x TO y;
ALTER TYPE span RENAME ATTRIBUTE x TO y;
ALTER TYPE mood RENAME VALUE 'up' TO 'high';
ALTER VIEW pair RENAME TO pair2;
ALTER TYPE span RENAME TO span2;
ALTER TYPE mood RENAME TO mood2;
ALTER DOMAIN code RENAME TO code2;
CREATE TABLE u (id int PRIMARY KEY, p pair2, s span2, m mood2, c code2);
INSERT INTO u VALUES (1, '(a)', '(b)', 'high', '007');
DROP TYPE span2 CASCADE;
CREATE TYPE other AS (i int, j int, k int);
ALTER TYPE other RENAME TO span2;
CREATE TABLE v (id int PRIMARY KEY, s span2);
INSERT INTO v VALUES (1, '(1,2,3)');
