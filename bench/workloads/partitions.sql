-- Partitions: :n times 500 readings spread over 32 partitions, 500 to a transaction, with some corrections.
-- @both
CREATE TABLE readings (sensor int, at timestamptz, value real, quality smallint, PRIMARY KEY (sensor, at)) PARTITION BY HASH (sensor);
SELECT format('CREATE TABLE readings%1$s PARTITION OF readings FOR VALUES WITH (MODULUS 32, REMAINDER %1$s)', i)
FROM generate_series(0, 31) i \gexec
-- @changes
SELECT setseed(0.14);
SELECT format($$
    INSERT INTO readings SELECT s, %1$L, round((20 + s %% 7 + random())::numeric, 2), 100 FROM generate_series(1, 500) s;
    UPDATE readings SET quality = 50 WHERE sensor = %2$s AND at = %1$L$$, timestamptz '2027-01-01 00:00Z' + i * interval '10 s', i % 500 + 1)
FROM generate_series(1, :n) i
\gexec
