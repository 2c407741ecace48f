-- What the golden files of format 2 were made from.
-- @before
CREATE SCHEMA shop;
CREATE TYPE shop.mood AS ENUM ('low', 'high');
CREATE DOMAIN shop.amount AS numeric(8, 2) DEFAULT 0 CHECK (VALUE >= 0);
CREATE TYPE shop.moods AS RANGE (subtype = shop.mood);
CREATE TYPE shop.review AS (mood shop.mood, spread shop.moods, note text);
CREATE COLLATION shop.plain FROM "C";
CREATE TABLE shop.item (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text COLLATE shop.plain UNIQUE,
    price shop.amount, reviews shop.review[]);
CREATE TABLE shop.sale (id serial PRIMARY KEY, item int REFERENCES shop.item, n int CHECK (n > 0)) PARTITION BY RANGE (id);
CREATE TABLE shop.sale_low PARTITION OF shop.sale FOR VALUES FROM (0) TO (100);
CREATE UNLOGGED TABLE shop.scratch (v text);
INSERT INTO shop.item (name, price, reviews) VALUES ('zażółć', 1.5, ARRAY[('low', '[low,high]', 'a "b"')::shop.review]);
-- @first
CREATE INDEX item_price ON shop.item (price) WHERE price > 0;
CREATE VIEW shop.cheap AS SELECT name FROM shop.item WHERE price < 2;
CREATE FUNCTION shop.keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE TRIGGER keep BEFORE UPDATE ON shop.item FOR EACH ROW EXECUTE FUNCTION shop.keep();
CREATE POLICY everyone ON shop.item USING (true);
CREATE STATISTICS shop.item_names ON name, price FROM shop.item;
CREATE TEXT SEARCH CONFIGURATION shop.words (COPY = simple);
COMMENT ON TABLE shop.item IS 'What is sold';
GRANT SELECT ON shop.item TO PUBLIC;
INSERT INTO shop.sale (item, n) VALUES (1, 1), (1, 2);
-- @second
ALTER TYPE shop.mood RENAME VALUE 'low' TO 'so so';
ALTER TYPE shop.review ADD ATTRIBUTE stars int;
ALTER TABLE shop.item RENAME price TO cost;
INSERT INTO shop.item (name) VALUES ('second');
-- @third
DROP INDEX shop.item_price;
DROP TABLE shop.scratch;
DELETE FROM shop.sale WHERE id = 1;
