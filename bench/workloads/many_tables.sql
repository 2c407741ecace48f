-- Hundreds of tables: :n times 60 transactions, each with inserts and an update in two of 300 tables.
-- @both
SELECT format('CREATE TABLE tenant%s (id bigserial PRIMARY KEY, kind text, amount int, at timestamptz)', i)
FROM generate_series(1, 300) i \gexec
-- @changes
SELECT setseed(0.8);
SET synchronous_commit = off;
SELECT format($$
    INSERT INTO tenant%1$s (kind, amount, at) SELECT 'sale', random() * 5000, clock_timestamp() FROM generate_series(1, 3);
    INSERT INTO tenant%2$s (kind, amount, at) VALUES ('refund', random() * 5000, clock_timestamp());
    UPDATE tenant%2$s SET amount = amount + 1 WHERE id = %3$s$$,
    1 + floor(random() * 300), 1 + floor(random() * 300), 1 + floor(random() * i / 100))
FROM generate_series(1, :n * 60) i
\gexec
