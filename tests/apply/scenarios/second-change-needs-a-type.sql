-- A table changes twice in one transaction, with rows between, and the second change needs a type that none did.
-- @source
CREATE TYPE mood AS ENUM ('calm');
CREATE TABLE t (id int PRIMARY KEY);
-- @changes
BEGIN;
ALTER TABLE t ADD n int;
INSERT INTO t VALUES (1, 1);
ALTER TABLE t ADD m mood;
INSERT INTO t VALUES (2, 2, 'calm');
COMMIT;
