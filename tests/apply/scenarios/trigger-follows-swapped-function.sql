-- A trigger is remade on the function that took its function's name.
-- @source
CREATE TABLE t(id int PRIMARY KEY);
CREATE FUNCTION f() RETURNS TRIGGER LANGUAGE plpgsql AS 'begin return new; end';
CREATE TRIGGER x BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f();
-- @changes
BEGIN;
ALTER FUNCTION f RENAME TO f_old;
CREATE FUNCTION f() RETURNS TRIGGER LANGUAGE plpgsql AS 'begin return null; end';
CREATE OR REPLACE TRIGGER x BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f();
COMMIT;
