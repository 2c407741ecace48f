-- A foreign table is not made on a copy, but one table has it as a column's type and another as its parent.
-- rows-only: yes
-- @source
CREATE TABLE plain (id int PRIMARY KEY);
-- @changes
CREATE FOREIGN DATA WRAPPER nothing;
CREATE SERVER nowhere FOREIGN DATA WRAPPER nothing;
CREATE FOREIGN TABLE far (id int NOT NULL, note text DEFAULT 'none') SERVER nowhere;
CREATE TABLE holder (id int PRIMARY KEY, row_of far);
CREATE TABLE heir (PRIMARY KEY (id)) INHERITS (far);
INSERT INTO holder VALUES (1, '(1,a)');
INSERT INTO heir VALUES (2);
ALTER FOREIGN TABLE far ADD more int;
INSERT INTO holder VALUES (2, '(1,a,3)');
INSERT INTO heir VALUES (3, 'b', 4);
