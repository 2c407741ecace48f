-- REPLICA IDENTITY FULL: :n / 2 transactions, each 450 updates and 50 deletes of scattered customers.
-- @both
CREATE TABLE customers (
    id int PRIMARY KEY, name text, email text, city text, balance numeric(12, 2), visits int, seen timestamptz
);
ALTER TABLE customers REPLICA IDENTITY FULL;
SELECT setseed(0.7);
INSERT INTO customers
SELECT i, 'Customer ' || left(md5(i::text), 8), left(md5(i::text), 10) || '@example.com', 'city ' || (random() * 300)::int,
       random() * 9000, 0, timestamptz '2026-01-01 00:00Z' + random() * interval '300 days'
FROM generate_series(1, :n * 300) i;
ANALYZE customers;
-- @changes
SELECT format($$
    UPDATE customers SET visits = visits + 1, seen = now()
    WHERE id = ANY (ARRAY(SELECT 1 + (random() * %1$s)::int FROM generate_series(1, 450)));
    DELETE FROM customers WHERE id = ANY (ARRAY(SELECT 1 + (random() * %1$s)::int FROM generate_series(1, 50)))$$, :n * 300)
FROM generate_series(1, :n / 2)
\gexec
