-- One huge transaction: :n thousand inserts, then an update of a third of them.
-- @both
CREATE TABLE stock (id bigint PRIMARY KEY, depot int, article text, count int, price numeric(10, 2), counted date);
-- @changes
SELECT setseed(0.16);
BEGIN;
INSERT INTO stock
SELECT i, i % 40, 'article ' || i / 40, random() * 900, random() * 300, date '2026-06-01' + (random() * 200)::int
FROM generate_series(1, :n * 1000) i;
UPDATE stock SET count = 0 WHERE id % 3 = 0;
COMMIT;
