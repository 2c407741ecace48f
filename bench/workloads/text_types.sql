-- Types that go as text: :n times 300 rows with arrays, an enum, a range and an address, 1,000 to a transaction.
-- @both
CREATE TYPE stage AS ENUM ('draft', 'booked', 'paid', 'cancelled');
CREATE TABLE bookings (id int PRIMARY KEY, stage stage, seats int[], labels text[], during tstzrange, client inet);
-- @changes
SELECT setseed(0.13);
SELECT format($$
    INSERT INTO bookings
    SELECT i, (enum_range(NULL::stage))[1 + floor(random() * 4)],
           ARRAY(SELECT (random() * 400)::int FROM generate_series(0, i %% 6)),
           ARRAY['hall ' || (random() * 9)::int, (ARRAY['adult', 'child', 'senior'])[1 + floor(random() * 3)]],
           tstzrange(t, t + interval '2 hours'), inet '10.0.0.0' + (random() * 60000)::int
    FROM generate_series(%1$s, %1$s + 999) i, LATERAL (SELECT timestamptz '2027-01-01 00:00Z' + i / 100 * interval '15 min') s(t)$$, first)
FROM generate_series(1, :n * 300, 1000) first
\gexec
