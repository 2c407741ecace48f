-- The trigger did not fire on the source, so it must not on a copy.
-- @source
CREATE TABLE t(id int PRIMARY KEY, n int);
CREATE FUNCTION f() RETURNS TRIGGER LANGUAGE plpgsql AS 'begin new.n=new.n+1; return new; end';
CREATE TRIGGER x BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f();
ALTER TABLE t ENABLE REPLICA TRIGGER x;
-- @changes
INSERT INTO t VALUES (1, 1);
