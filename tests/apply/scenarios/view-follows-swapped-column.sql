-- A view is remade on the column that took its column's name.
-- @source
CREATE TABLE t(id int PRIMARY KEY, a text, a_new text);
INSERT INTO t VALUES (1,'old','new');
CREATE VIEW v AS SELECT id, a FROM t;
-- @changes
BEGIN;
ALTER TABLE t RENAME a TO a_old;
ALTER TABLE t RENAME a_new TO a;
CREATE OR REPLACE VIEW v AS SELECT id, a FROM t;
COMMIT;
-- @check
SELECT * FROM v;
