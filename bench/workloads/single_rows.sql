-- One-row transactions: :n times 200 log lines in a table with no key.
-- @both
CREATE TABLE log (at timestamptz, level text, account int, line text);
-- @changes
CREATE PROCEDURE pg_temp.write_log(lines int) LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1..lines LOOP
        INSERT INTO log VALUES (clock_timestamp(), CASE WHEN random() < 0.05 THEN 'warning' ELSE 'info' END, random() * 20000,
                                'request ' || (random() * 40)::int || ' took ' || (random() * 900)::int || ' ms');
        COMMIT;
    END LOOP;
END $$;
SELECT setseed(0.15);
SET synchronous_commit = off;
CALL pg_temp.write_log(:n * 200);
