-- A rewrite loads rows that break a check which was never validated.
-- @source
CREATE TABLE t(id int PRIMARY KEY, a int);
INSERT INTO t VALUES (1, NULL);
ALTER TABLE t ADD CHECK(a is NOT NULL) NOT VALID;
-- @changes
ALTER TABLE t ALTER id TYPE bigint;
