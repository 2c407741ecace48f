-- A table that was unlogged at the snapshot is logged again, and needs types that no other does.
-- @source
CREATE COLLATION plain (locale = 'C');
CREATE DOMAIN code AS int;
CREATE UNLOGGED TABLE t (id int PRIMARY KEY, name text COLLATE plain, c code);
CREATE UNLOGGED TABLE u (id int, name text COLLATE plain);
ALTER TABLE u REPLICA IDENTITY FULL;
INSERT INTO t VALUES (1, 'a', 2);
-- @changes
ALTER TABLE u SET LOGGED;
ALTER TABLE t SET LOGGED;
INSERT INTO t VALUES (2, 'b', 3);
