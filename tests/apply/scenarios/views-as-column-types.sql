-- An audit table keeps whole rows of a view, which then grows and is renamed.
-- @source
CREATE TYPE mood AS ENUM ('calm', 'cross');
CREATE TABLE person (id int PRIMARY KEY, name text, m mood);
CREATE VIEW badge AS SELECT id, m FROM person;
CREATE TABLE badge_log (id int PRIMARY KEY, old badge, all_of_them badge[]);
INSERT INTO badge_log VALUES (1, '(1,calm)', ARRAY['(2,cross)'::badge]);
-- @changes
CREATE MATERIALIZED VIEW total AS SELECT count(*) AS people FROM person;
CREATE TABLE total_log (id int PRIMARY KEY, t total);
INSERT INTO total_log VALUES (1, '(3)');
CREATE OR REPLACE VIEW badge AS SELECT id, m, name FROM person;
INSERT INTO badge_log VALUES (2, '(2,cross,Ann)');
ALTER VIEW badge RENAME TO pass;
INSERT INTO badge_log VALUES (3, '(3,calm,Bo)');
