-- Values do not depend on the settings of the session that decodes them, and those settings stay.
CREATE TYPE shade AS ENUM ('dark');
CREATE TYPE pair AS (day date, ratio float8);
CREATE DOMAIN positive AS numeric CHECK (VALUE > 0);
CREATE TABLE typed (
    b bool, i int8, f float8, r real, n numeric, wide numeric, p positive, c char(4), y bytea, u uuid, d date, t time,
    ts timestamp, tz timestamptz, iv interval, j json, jb jsonb, s shade, pr pair, a timestamptz[], ys bytea[],
    ivs interval[], m money, rc regclass, rg tsrange
);
SELECT FROM pg_create_logical_replication_slot('regress', 'pgrepack_fmt');
INSERT INTO typed VALUES (
    true, -9223372036854775808, 0.1::float8 + 0.2, 'NaN', 1.50, 1e30, 7, 'ab', '\x00', '01234567-89ab-cdef-0123-456789abcdef',
    '0001-01-01 BC', '23:59:59.999999', '-infinity', '2027-01-02 03:04:05+01', '-1 mon 2 days -00:00:03', '{"a" :1}',
    '{"b": [1.0]}', 'dark', ('2027-01-02', 1 / 3.0), '{2027-01-02 03:04:05+01}', '{"\\x00"}', '{-1 day 2 hours}', 1.5, 'typed',
    '[2027-01-02,)'
);
SET datestyle = 'SQL, DMY';
SET timezone = 'Asia/Tokyo';
SET intervalstyle = sql_standard;
SET extra_float_digits = -5;
SET bytea_output = escape;
SELECT key, value FROM changes(), jsonb_each(new) ORDER BY key COLLATE "C";
SELECT timestamptz '2027-01-02 00:00+00', current_setting('search_path');
SELECT FROM pg_drop_replication_slot('regress');
DROP TABLE typed;
