"""Apply on several connections."""

import json
import random
import time

import pytest

TABLES = """CREATE TABLE big (id int PRIMARY KEY, n int); INSERT INTO big SELECT i, 0 FROM generate_series(1, 300) i;
            CREATE TABLE ranked (id int PRIMARY KEY, rank int UNIQUE); INSERT INTO ranked VALUES (1, 1), (2, 2);
            CREATE TABLE log (id serial, n int); ALTER TABLE log REPLICA IDENTITY FULL"""
WORK = """UPDATE big SET n = n + 1 WHERE id % 7 = {i} % 7; DELETE FROM big WHERE id = {i} + 1;
          INSERT INTO big SELECT 1000 + {i} * 20 + k, 0 FROM generate_series(0, 19) k;
          UPDATE ranked SET rank = rank + 2 WHERE rank = (SELECT min(rank) FROM ranked);
          INSERT INTO log (n) VALUES ({i}), ({i}); DELETE FROM log WHERE id = {i}"""
SMALL = "--window=100kB"
REFUSE = """CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''not now''; END';
            CREATE TRIGGER refuse BEFORE UPDATE ON changefile.positions
            FOR EACH ROW WHEN ({}) EXECUTE FUNCTION refuse();
            ALTER TABLE changefile.positions ENABLE ALWAYS TRIGGER refuse"""
AT_SECOND_PART = "new.window_parts_done = 2"
AT_LAST_PART = "new.end_lsn > old.end_lsn AND old.window_end IS NOT NULL"


@pytest.fixture
def busy(db):
    db.both(TABLES)
    db.capture("--no-snapshot")
    db.source(WORK.format(i=0))
    db.apply(db.capture())
    db.ends = []
    for i in range(1, 40):
        db.source(WORK.format(i=i))
        db.ends.append(db.pg.wal_end("source"))
    db.capture()
    return db


def status(db):
    done = db.pg.attempt("changecat", "status", "--target=target", "--format=json", db.spool)
    return done.returncode, json.loads(done.stdout)["target"]


def leave_unfinished(db, when=AT_LAST_PART, input=None):
    db.target(REFUSE.format(when))
    assert "not now" in db.refused_apply("-j3", SMALL, input or db.spool)
    db.target("DROP FUNCTION refuse CASCADE")


@pytest.mark.parametrize("when, jobs", [(AT_SECOND_PART, 1), (AT_LAST_PART, 1), (AT_SECOND_PART, 2), (AT_LAST_PART, 5)])
def test_any_later_run_finishes_a_window(busy, when, jobs):
    leave_unfinished(busy, when)
    code, target = status(busy)
    assert code == 1 and "a window is unfinished" in target["problem"] and target["window_end"]
    assert "conflict" not in busy.apply("--dry-run", busy.spool)
    busy.apply(f"--jobs={jobs}", "--window=30kB", busy.spool)
    busy.assert_equal()
    code, target = status(busy)
    assert code == 0 and "window_end" not in target


def test_no_run_ends_well_inside_a_window(busy):
    leave_unfinished(busy)
    assert "this one ends before that" in busy.refused_apply("--end", busy.ends[1], busy.spool)
    busy.changecat("compact", "--start", status(busy)[1]["position"], "-o", busy.stream, busy.spool)
    assert "has merged those with later ones" in busy.refused_apply(busy.stream)
    busy.apply(busy.spool)
    busy.assert_equal()


def test_no_table_is_taken_back_inside_a_window(db):
    db.source(TABLES)
    db.apply("--sync-schema", db.capture())
    db.source(WORK.format(i=0))
    first = db.pg.wal_end("source")
    db.source(WORK.format(i=1))
    db.capture()
    leave_unfinished(db)
    db.refused_apply("--exclude-table=public.big", "--end", first, db.spool)
    said = db.refused_apply("--include-table=public.big", db.spool)
    assert "no table can be taken back in" in said
    db.apply(db.spool)
    db.apply("--include-table=public.big", db.spool)
    db.assert_equal()


def test_no_transaction_is_skipped_in_part(db):
    db.source(TABLES)
    db.apply("--sync-schema", db.capture())
    db.source(WORK.format(i=1))
    db.capture()
    leave_unfinished(db)
    [(xid,)] = db.source("SELECT xmin::text FROM big WHERE id = 1020")
    assert "cannot be skipped" in db.refused_apply(f"--skip-xid={xid}", db.spool)
    db.apply(db.spool)
    db.assert_equal()


def test_a_net_effect_is_not_spread(db):
    db.both("CREATE TABLE t (id int PRIMARY KEY)")
    db.capture("--no-snapshot")
    db.source("INSERT INTO t VALUES (0)")
    db.apply(db.capture())
    db.source("INSERT INTO t SELECT generate_series(1, 50); UPDATE t SET id = id + 100 WHERE id > 0")
    db.changecat("compact", "--start", status(db)[1]["position"], "-o", db.stream, db.capture())
    leave_unfinished(db, "new.end_lsn > old.end_lsn", db.stream)
    db.apply(db.spool)
    db.assert_equal()


def test_a_deferred_constraint_is_checked_before_any_part_commits(db):
    db.both("CREATE TABLE t (id int PRIMARY KEY, n int)")
    db.target("ALTER TABLE t ADD UNIQUE (n) DEFERRABLE INITIALLY DEFERRED")
    db.capture("--no-snapshot")
    db.source("INSERT INTO t VALUES (0, 0)")
    db.apply("--fire-triggers", db.capture())
    db.source("INSERT INTO t SELECT i, least(i, 49) FROM generate_series(1, 50) i")
    assert "duplicate key" in db.refused_apply("-j2", SMALL, "--fire-triggers", db.capture())
    assert db.target("SELECT count(*) FROM t") == [(1,)]


def test_a_conflict_leaves_whole_transactions(busy):
    busy.target("DELETE FROM big WHERE id = 1005")
    said = busy.refused_apply("-j2", SMALL, busy.spool)
    assert "update_missing" in said and status(busy)[0] == 0
    busy.apply("-j2", SMALL, "--on-conflict=replace", busy.spool)
    busy.assert_equal()


def test_parts_that_wait_for_each_other_go_on_one_connection(db):
    db.both("CREATE TABLE t (id numeric PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 50)")
    db.capture("--no-snapshot")
    db.source("INSERT INTO t VALUES (0)")
    db.apply(db.capture())
    db.source("DELETE FROM t; INSERT INTO t SELECT i + 0.0 FROM generate_series(1, 50) i")
    db.apply("-j2", SMALL, db.capture())
    db.assert_equal()


def test_a_conflict_inside_a_window_offers_no_skip(busy):
    leave_unfinished(busy, AT_SECOND_PART)
    busy.target("DELETE FROM big WHERE id < 1000")
    said = busy.refused_apply(busy.spool)
    assert "_missing" in said and "cannot be skipped" in said and "--skip-xid" not in said


def unfinished_split(db, tables, *transactions, options=()):
    """How each table of the source was shared out in a window, which a later run has then finished."""
    db.both(tables + "; CREATE TABLE start (id int)")
    db.capture("--no-snapshot")
    db.source("INSERT INTO start VALUES (1)")
    db.apply(*options, db.capture())
    for transaction in transactions:
        db.source(transaction)
    db.target(REFUSE.format(AT_SECOND_PART))
    assert "not now" in db.refused_apply("-j3", "--window=1MB", *options, db.capture())
    db.target("DROP FUNCTION refuse CASCADE")
    [(split,)] = db.target("SELECT window_split FROM changefile.positions")
    db.apply("--ordered", *options, db.spool)
    names = dict(db.source("SELECT oid::text, relname FROM pg_class"))
    return {names[oid]: int(part) for oid, part in (share.split(":") for share in split.split()[1:])}


def test_rows_are_spread_unless_a_unique_value_passes(db):
    tables = """CREATE TABLE lasting (id int PRIMARY KEY, code int UNIQUE, n int);
                CREATE TABLE passing (LIKE lasting INCLUDING ALL); CREATE TABLE deleted (LIKE lasting INCLUDING ALL);
                CREATE TABLE computed (id int PRIMARY KEY, code int, n int);
                CREATE UNIQUE INDEX ON computed (abs(code));
                CREATE TABLE keyless (n int)"""
    fill = "INSERT INTO {} SELECT i + {}, i, 0 FROM generate_series(1, 60) i"
    parts = unfinished_split(
        db,
        tables,
        ";".join(fill.format(name, 0) for name in ("lasting", "passing", "deleted", "computed")),
        """UPDATE lasting SET n = 1; UPDATE passing SET code = code + 100; DELETE FROM deleted;
           UPDATE computed SET code = code + 100; INSERT INTO keyless SELECT i % 50 FROM generate_series(1, 150) i""",
        ";".join(fill.format(name, 1000) for name in ("passing", "deleted", "computed")),
    )
    assert {name for name, part in parts.items() if part < 0} == {"lasting", "keyless"}
    db.assert_equal()


def test_tables_that_go_into_one_stay_together(db):
    parts = unfinished_split(
        db,
        "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)",
        "INSERT INTO b VALUES (0); INSERT INTO a VALUES (-1)",
        "INSERT INTO a SELECT generate_series(1, 50); DELETE FROM a; INSERT INTO b SELECT generate_series(1, 50)",
        options=["--map=public.a=public.b"],
    )
    assert parts["a"] == parts["b"] >= 0
    assert db.target("SELECT count(*) FROM b") == [(51,)]


def test_kills(busy, seed):
    r = random.Random(seed)
    for _ in range(8):
        process = busy.pg.spawn("changecat", "apply", "-dtarget", f"-j{r.randint(2, 4)}", "--window=30kB", busy.spool)
        before = busy.target("SELECT end_lsn, window_end FROM changefile.positions")
        while process.poll() is None and busy.target("SELECT end_lsn, window_end FROM changefile.positions") == before:
            continue
        time.sleep(r.uniform(0, 0.003))
        process.kill()
        process.wait()
    busy.apply(busy.spool)
    busy.assert_equal()


def test_a_target_that_refuses_connections(busy):
    busy.target("CREATE ROLE few_jobs LOGIN CONNECTION LIMIT 2 IN ROLE postgres")
    said = busy.said("apply", "-ddbname=target user=few_jobs", "-j4", SMALL, busy.spool)
    assert said.count("going on with one connection") == 1 and "too many connections" in said
    busy.assert_equal()


@pytest.mark.parametrize("jobs", ["33", "0", "auto"])
def test_a_wrong_number_of_jobs(db, jobs):
    assert "from 1 to 32" in db.refused_apply(f"--jobs={jobs}", db.spool, status=2)
