-- Several indexes, one of them unique: :n times 300 inserts and 100 updates of indexed columns.
-- @both
CREATE TABLE members (id bigint PRIMARY KEY, handle text UNIQUE, team int, score int, joined date);
CREATE INDEX ON members (team, score);
CREATE INDEX ON members (joined);
-- @changes
SELECT setseed(0.11);
SELECT format($$
    INSERT INTO members SELECT i, 'member_' || i * 7919 %% 10000019, random() * 500, random() * 1000, date '2020-01-01' + i::int / 200
    FROM generate_series(%1$s::bigint, %1$s + 299) i;
    UPDATE members SET score = score + 1 WHERE id = ANY (ARRAY(SELECT (random() * %1$s)::bigint FROM generate_series(1, 100)))$$, first)
FROM generate_series(1, :n * 300, 300) first
\gexec
