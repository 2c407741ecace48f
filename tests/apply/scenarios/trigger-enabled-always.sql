-- The files have the rows that the trigger wrote, so it must not fire again.
-- @source
CREATE TABLE t(id int PRIMARY KEY, n int);
CREATE TABLE log(id int);
CREATE FUNCTION f() RETURNS TRIGGER LANGUAGE plpgsql AS 'begin insert into public.log values(new.id); return new; end';
CREATE TRIGGER x AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION f();
ALTER TABLE t ENABLE ALWAYS TRIGGER x;
-- @changes
INSERT INTO t VALUES (1, 1);
