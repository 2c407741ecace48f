-- Hundreds of small tables with a second unique index: :n times 20 transactions, each ten upserts into one of 400.
-- @both
SELECT format('CREATE TABLE setting%s (id int PRIMARY KEY, code text UNIQUE, hits int, at timestamptz)', i)
FROM generate_series(1, 400) i \gexec
SELECT format($$INSERT INTO setting%s SELECT i, 'code ' || i, 0, now() FROM generate_series(1, 20) i$$, i)
FROM generate_series(1, 400) i \gexec
ANALYZE;
-- @changes
SELECT setseed(0.3);
SET synchronous_commit = off;
SELECT format($$
    INSERT INTO setting%s AS t SELECT id, 'code ' || id, 1, clock_timestamp()
    FROM (SELECT DISTINCT (random() * 400)::int FROM generate_series(1, 10)) chosen(id)
    ON CONFLICT (id) DO UPDATE SET hits = t.hits + 1, at = excluded.at$$, 1 + floor(random() * 400))
FROM generate_series(1, :n * 20) i
\gexec
