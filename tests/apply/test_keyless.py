"""Many changes to a table with no key and no index."""

import random

from tests.harness.cluster import wait_for

TABLE = """CREATE TYPE pair AS (a int, b text);
           CREATE TABLE t (n int, printed numeric, f float8, j json, p pair, list text[], big text,
                           twice int GENERATED ALWAYS AS (n * 2) STORED);
           ALTER TABLE t REPLICA IDENTITY FULL, ALTER big SET STORAGE EXTERNAL"""
VALUES = {
    "n": ["1", "2", "3", "NULL"],
    "printed": ["1.0", "1.00", "'NaN'", "NULL"],
    "f": ["0", "'-0'", "NULL"],
    "j": ["'{}'", "'{ }'", "NULL"],
    "p": ["(NULL, NULL)", "(1, '')", "NULL"],
    "list": ["'{}'", "'{NULL}'", "NULL"],
    "big": ["''", "repeat('x', 3000)", "NULL"],
}


def test_rows_that_are_alike_or_the_same(db, seed):
    r = random.Random(seed)
    db.both(TABLE)
    db.capture()
    for _ in range(4):
        for _ in range(12):
            row = ", ".join(r.choice(values) for values in VALUES.values())
            column = r.choice(list(VALUES))
            some = f"ctid IN (SELECT ctid FROM t {r.choice(['', 'WHERE n > 0'])} ORDER BY md5(ctid::text) LIMIT"
            db.source(
                f"""INSERT INTO t VALUES {", ".join([f"({row})"] * r.randint(4, 9))};
                    UPDATE t SET {column} = {r.choice(VALUES[column])} WHERE {some} 7); DELETE FROM t WHERE {some} 2)"""
            )
        db.apply(db.capture())
        db.assert_equal()


def test_an_update_of_every_row_takes_one_scan(db):
    db.both("CREATE TABLE t AS SELECT i, 0 AS v FROM generate_series(1, 500) i; ALTER TABLE t REPLICA IDENTITY FULL")
    db.capture("--no-snapshot")
    db.source("UPDATE t SET v = 1")
    db.apply(db.capture())
    db.assert_equal()
    counts = "SELECT seq_scan FROM pg_stat_user_tables WHERE relname = 't' AND n_tup_del = 500"
    wait_for(lambda: db.target(counts))
    assert db.target(counts)[0][0] < 10


def test_a_row_that_is_missing_is_a_conflict(db):
    db.both("CREATE TABLE t AS SELECT i % 10 AS n FROM generate_series(1, 30) i; ALTER TABLE t REPLICA IDENTITY FULL")
    db.capture("--no-snapshot")
    db.target("DELETE FROM t WHERE ctid = (SELECT min(ctid) FROM t WHERE n = 4)")
    db.source("DELETE FROM t; INSERT INTO t VALUES (4)")
    assert "delete_missing" in db.refused_apply(db.capture())
    db.apply("--on-conflict=skip", db.spool)
    db.assert_equal()
