-- Rewrites load rows that break a check and a foreign key which were never validated.
-- @source
CREATE TABLE p(id int PRIMARY KEY);
CREATE TABLE t(id int PRIMARY KEY, a int, p int);
INSERT INTO t VALUES (1, -1, 9);
ALTER TABLE t ADD CHECK(a>0) NOT VALID;
ALTER TABLE t ADD FOREIGN KEY(p) REFERENCES p NOT VALID;
-- @changes
ALTER TABLE t ADD u uuid DEFAULT gen_random_uuid();
ALTER TABLE t ALTER id TYPE bigint;
