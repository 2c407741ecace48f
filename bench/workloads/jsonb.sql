-- jsonb: :n times 200 events with a nested document of about 300 bytes, 100 to a transaction.
-- @both
CREATE TABLE events (id bigint PRIMARY KEY, at timestamptz, payload jsonb);
-- @changes
SELECT setseed(0.12);
SELECT format($$
    INSERT INTO events SELECT i, clock_timestamp(), jsonb_build_object(
        'type', (ARRAY['view', 'click', 'purchase'])[1 + floor(random() * 3)],
        'user', jsonb_build_object('id', (random() * 100000)::int, 'country', 'c' || (random() * 50)::int, 'premium', random() < 0.2),
        'page', '/shop/item/' || (random() * 5000)::int, 'duration', round((random() * 90)::numeric, 2),
        'items', jsonb_build_array(jsonb_build_object('sku', (random() * 5000)::int, 'count', 1 + (random() * 3)::int),
                                   jsonb_build_object('sku', (random() * 5000)::int, 'count', 1)),
        'tags', jsonb_build_array('web', 'campaign-' || (random() * 20)::int))
    FROM generate_series(%1$s, %1$s + 99) i$$, first)
FROM generate_series(1, :n * 200, 100) first
\gexec
