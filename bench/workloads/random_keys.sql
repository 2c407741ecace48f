-- Random uuid and text keys: :n times 200 inserts into each of two tables, a fifth of them then updated.
-- @both
CREATE TABLE sessions (id uuid PRIMARY KEY, account int, agent text, started timestamptz, hits int);
CREATE TABLE pages (path text PRIMARY KEY, status smallint, size int, fetched timestamptz);
-- @changes
SELECT setseed(0.9);
SELECT format($$
    INSERT INTO sessions SELECT md5(i::text)::uuid, random() * 50000, 'browser ' || (random() * 40)::int, clock_timestamp(), 0
    FROM generate_series(%1$s, %1$s + 999) i;
    INSERT INTO pages SELECT '/articles/' || left(md5(i::text), 12) || '/index.html', 200, random() * 90000, clock_timestamp()
    FROM generate_series(%1$s, %1$s + 999) i;
    UPDATE sessions SET hits = hits + 1
    WHERE id = ANY (ARRAY(SELECT md5((random() * %1$s)::int::text)::uuid FROM generate_series(1, 200)));
    UPDATE pages SET status = 304 WHERE path = ANY (ARRAY(
        SELECT '/articles/' || left(md5((random() * %1$s)::int::text), 12) || '/index.html' FROM generate_series(1, 200)))$$, first)
FROM generate_series(1, :n * 200, 1000) first
\gexec
