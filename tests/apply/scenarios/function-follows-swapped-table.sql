-- A function with a parsed body is remade on the table that took its table's name.
-- @source
CREATE TABLE t(id int PRIMARY KEY);
CREATE FUNCTION f() RETURNS bigint BEGIN ATOMIC SELECT count(*) FROM t; END;
-- @changes
BEGIN;
ALTER TABLE t RENAME TO t_old;
CREATE TABLE t(id int PRIMARY KEY);
CREATE OR REPLACE FUNCTION f() RETURNS bigint BEGIN ATOMIC SELECT count(*) FROM t; END;
COMMIT;
