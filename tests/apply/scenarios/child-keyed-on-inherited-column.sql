-- From 18 on, the child's key gives it a NOT NULL constraint of its own.
-- @source
CREATE TABLE p(id int PRIMARY KEY);
CREATE TABLE c(PRIMARY KEY(id)) INHERITS(p);
-- @changes
