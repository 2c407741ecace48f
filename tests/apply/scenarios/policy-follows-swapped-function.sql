-- A policy is remade on the function that took its function's name.
-- @source
CREATE FUNCTION ok() RETURNS bool LANGUAGE sql AS 'select true';
CREATE TABLE t(id int PRIMARY KEY);
CREATE POLICY p ON t USING(ok());
-- @changes
BEGIN;
ALTER FUNCTION ok RENAME TO ok_old;
CREATE FUNCTION ok() RETURNS bool LANGUAGE sql AS 'select false';
ALTER POLICY p ON t USING(ok());
COMMIT;
