-- Wide and sparse: :n hundred rows of 150 columns, nine tenths of them NULL, 500 to a transaction.
-- @both
SELECT format('CREATE TABLE survey (id int PRIMARY KEY, %s)',
              string_agg(format('c%s %s', i, (ARRAY['int', 'text', 'float8'])[i % 3 + 1]), ', '))
FROM generate_series(1, 150) i \gexec
-- @changes
SELECT setseed(0.6);
SELECT format('INSERT INTO survey SELECT i, %s FROM generate_series(%s, %s) i', answers, first, first + 499)
FROM (SELECT string_agg(format('CASE WHEN random() < 0.1 THEN %s END',
                               (ARRAY['(random() * 1000)::int', '''answer '' || (random() * 30)::int',
                                      'round(random() * 1000) / 10'])[i % 3 + 1]), ', ') AS answers
      FROM generate_series(1, 150) i) a, generate_series(1, :n * 100, 500) first
\gexec
