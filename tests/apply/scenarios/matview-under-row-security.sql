-- The owner of a materialized view reads a table through a policy.
-- @source
CREATE ROLE view_owner;
GRANT ALL ON SCHEMA public TO view_owner;
CREATE TABLE t(id int PRIMARY KEY);
INSERT INTO t VALUES (1);
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY p ON t USING(true);
GRANT SELECT ON t TO view_owner;
SET ROLE view_owner;
CREATE MATERIALIZED VIEW m AS SELECT * FROM t;
-- @changes
-- @check
SELECT * FROM m;
