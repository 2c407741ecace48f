-- A view is remade on the table that took its table's name. Its text stays the same.
-- @source
CREATE TABLE t(id int PRIMARY KEY);
CREATE TABLE n(id int PRIMARY KEY);
INSERT INTO t VALUES (1);
INSERT INTO n VALUES (2);
CREATE VIEW v AS SELECT * FROM t;
-- @changes
BEGIN;
ALTER TABLE t RENAME TO t_old;
ALTER TABLE n RENAME TO t;
CREATE OR REPLACE VIEW v AS SELECT * FROM t;
COMMIT;
-- @check
SELECT * FROM v;
