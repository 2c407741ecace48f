-- The primary key goes with its column, and another column takes both name and key.
-- @source
CREATE TABLE t(id int PRIMARY KEY, u int NOT NULL);
INSERT INTO t VALUES (1, 1);
-- @changes
BEGIN;
ALTER TABLE t DROP id;
ALTER TABLE t RENAME u TO id;
ALTER TABLE t ADD PRIMARY KEY(id);
COMMIT;
