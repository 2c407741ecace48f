"""A spool and its followers through lost slots, restored sources and changing selections."""

import contextlib
import random
import shutil
import time

import psycopg2
import pytest

from tests.conftest import stop
from tests.end_to_end.test_migrations import TRUST, migrations
from tests.harness.cluster import wait_for

ALL = "--sync-schema=all"
DROP_SLOT = "SELECT pg_drop_replication_slot('s')"


def assert_follows_and_folds(db, *options):
    db.apply(ALL, *options, db.spool)
    db.assert_same_schema()
    db.assert_equal()
    db.changecat("prune", "--before=now", db.spool)
    db.new_database("target")
    db.apply(ALL, *options, db.spool)
    db.assert_same_schema()
    db.assert_equal()


def test_random_migrations_in_a_gap(db, seed):
    with migrations(db, seed) as history:
        history.play(200)
        db.apply(ALL, *TRUST, db.capture())
        db.source(DROP_SLOT)
        history.play(150)
        db.capture("--reseed")
        history.play(50)
    db.capture()
    assert_follows_and_folds(db, *TRUST)


BEFORE = """CREATE TYPE mood AS ENUM ('low'); CREATE TABLE gone (id serial PRIMARY KEY);
            CREATE TABLE t (id int PRIMARY KEY, dropped int NOT NULL, m mood, n int CHECK (n > 0));
            ALTER TABLE t DROP dropped; CREATE INDEX ON t (n); INSERT INTO t VALUES (1, 'low', 1)"""
LOST = """CREATE TABLE future (t int REFERENCES t); ALTER TABLE t ADD lost int NOT NULL DEFAULT 1;
          CREATE VIEW v AS TABLE t; INSERT INTO t SELECT i, 'low', i FROM generate_series(2, 2000) i"""
AFTER = """CREATE TABLE other (id int PRIMARY KEY); CREATE INDEX future ON other (id); DROP TABLE gone;
           ALTER TABLE t ADD found text, ALTER n TYPE int8; INSERT INTO t VALUES (7, 'low', 7, 'x')"""


def back_up(db):
    db.pg.control("stop")
    shutil.copytree(db.pg.data, db.pg.root / "backup")
    db.pg.control("start")


def restore(db):
    db.pg.control("stop")
    db.pg.run(
        "sh",
        "-c",
        'rm -r "$1"/* && cp -a "$0"/. "$1" && chown -R --reference="$1"/.. "$1"',
        db.pg.root / "backup",
        db.pg.data,
    )
    db.pg.control("start")


def test_a_restore_is_noticed_behind_a_later_snapshot(own_pair):
    db = own_pair()
    db.source("CREATE TABLE log (n int); CREATE TABLE t (n int); INSERT INTO log VALUES (1)")
    db.capture()
    db.source("SELECT pg_copy_logical_replication_slot('s', 'early')")
    back_up(db)
    db.source("INSERT INTO t VALUES (1); DELETE FROM log")
    db.capture()
    db.source(DROP_SLOT + "; SELECT pg_copy_logical_replication_slot('early', 's')")
    db.capture()
    restore(db)
    db.source("INSERT INTO t SELECT generate_series(2, 9000)")
    assert "restored to an earlier point" in db.refused(*db.capture_command("--endpos=now"))


def test_a_source_that_was_restored_to_an_earlier_point(own_pair):
    db = own_pair()
    db.source(BEFORE)
    db.capture()
    back_up(db)
    db.source(LOST)
    db.apply(ALL, db.capture())
    follower = db.pg.run("pg_dump", "target")
    restore(db)
    db.pg.script("target", follower)
    db.source(AFTER)
    assert "--reseed" in db.refused(*db.capture_command())
    db.capture("--reseed")
    db.source("DELETE FROM t WHERE id = 1")
    db.capture()
    assert_follows_and_folds(db)


@pytest.mark.parametrize("level", ["tables", "all"])
def test_a_source_that_was_restored_from_a_dump(db, level):
    db.source(BEFORE)
    dump = db.pg.run("pg_dump", "source")
    db.capture()
    db.source(LOST)
    db.apply(f"--sync-schema={level}", db.capture())
    db.new_database("source")
    db.pg.script("source", dump)
    db.source(AFTER)
    assert "--reseed" in db.refused(*db.capture_command())
    db.capture("--reseed")
    db.source("DELETE FROM t WHERE id = 1")
    db.apply(f"--sync-schema={level}", db.capture())
    db.assert_has_source_rows()
    if level == "all":
        assert_follows_and_folds(db)


def test_the_whole_schema_through_other_selections(db):
    db.source(f"{BEFORE}; {LOST}")
    db.apply(ALL, db.capture())
    db.apply(ALL, db.capture("--change-selection", "--table=t", "--exclude-column=t.n"))
    db.source("INSERT INTO t VALUES (-1, 'low', 1); ALTER TABLE future RENAME t TO u; INSERT INTO future VALUES (-1)")
    db.apply(ALL, db.capture())
    db.changecat("compact", "-o", db.stream, db.spool)
    db.new_database("fresh")
    db.changecat("apply", "-dfresh", ALL, db.stream)
    assert db.pg.rows("fresh", "TABLE t ORDER BY id LIMIT 1") == [(-1, "low", 1)]
    db.capture("--change-selection")
    db.apply(ALL, db.spool)
    db.assert_equal()
    assert db.target("SELECT count(n) FROM v") == [(2001,)]


def test_a_table_that_was_made_unlogged_and_retyped_in_a_gap(db):
    db.source("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'x')")
    db.apply(ALL, db.capture())
    db.source(DROP_SLOT)
    db.source("ALTER TABLE t SET UNLOGGED, ALTER v TYPE int USING length(v)")
    db.apply(ALL, db.capture("--reseed"))
    db.assert_same_schema()


@pytest.mark.parametrize("level", ["tables", "all"])
def test_pg_repack_under_load(db, level):
    if not db.source("SELECT FROM pg_available_extensions WHERE name = 'pg_repack'"):
        pytest.skip("the server lacks pg_repack")
    db.source("CREATE EXTENSION pg_repack; CREATE TABLE t AS SELECT generate_series(1, 5000) id, 0 v")
    db.source("ALTER TABLE t ADD PRIMARY KEY (id)")
    db.capture()
    script = db.directory / "write.sql"
    script.write_text("\\set i random(1, 5000)\nUPDATE t SET v = v + 1 WHERE id = :i;\n")
    load = db.pg.spawn("pgbench", "-nT1", "-R300", "-f", script, "source")
    db.pg.run("pg_repack", "-dsource", "-tt")
    load.wait()
    db.apply(f"--sync-schema={level}", db.capture())
    assert db.target("TABLE t ORDER BY id") == db.source("TABLE t ORDER BY id")


SUMS = """SELECT (SELECT sum(abalance) FROM pgbench_accounts), (SELECT sum(tbalance) FROM pgbench_tellers),
                 (SELECT sum(bbalance) FROM pgbench_branches), (SELECT coalesce(sum(delta), 0) FROM pgbench_history)"""


def test_pgbench_through_everything(db, long):
    r = random.Random(1)
    db.pg.run("pgbench", "-iq", "source")
    db.source("DELETE FROM pgbench_accounts WHERE aid > 2000; CREATE TABLE side AS SELECT 1 AS id")
    script = db.directory / "bench.sql"
    script.write_text(
        r"""\set delta random(-50, 50)
            \set aid random(1, 2000)
            BEGIN; UPDATE pgbench_accounts SET abalance = abalance + :delta WHERE aid = :aid;
            UPDATE pgbench_tellers SET tbalance = tbalance + :delta WHERE tid = 1 + :aid % 10;
            UPDATE pgbench_branches SET bbalance = bbalance + :delta;
            INSERT INTO pgbench_history (delta) VALUES (:delta);
            INSERT INTO side VALUES (:aid); END;"""
    )
    db.capture()
    selections = [(), ("--exclude-table=side",)]
    follow = ("changecat", "apply", "-dtarget", "--sync-schema", "--follow", "--consumer=target", db.spool)
    load, follower = db.pg.spawn("pgbench", "-nc2", "-R200", "-T3600", "-f", script, "source"), db.pg.spawn(*follow)
    seen = set()
    for turn in range(200 if long else 24):
        if turn % 5 == 1:
            selections.reverse()
        if turn % 4 == 2:
            db.source(f"UPDATE pgbench_history SET tid = {turn}")
        if turn % 12 == 7:
            db.await_idle_slots()
            db.source("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
        others = [("prune", "--before=now", db.spool)] * (turn % 3 == 0)
        capture = db.capture_command("--reseed", "--change-selection", "--seal-size=5kB", *selections[0])
        processes = [db.pg.spawn("changecat", *command) for command in (capture, *others)]
        time.sleep(r.choice([r.uniform(0.01, 0.3), 0.7]))
        for process in processes:
            assert process.poll() in (None, 0)
            process.kill()
            process.wait()
        assert follower.poll() is None
        if r.random() < 0.3:
            follower.kill()
            follower.wait()
            follower = db.pg.spawn(*follow)
        with contextlib.suppress(psycopg2.errors.UndefinedTable):
            [sums] = db.target(SUMS)
            assert len(set(sums)) == 1
            seen.add(sums)
    load.kill()
    wait_for(lambda: not db.source("SELECT FROM pg_stat_activity WHERE application_name = 'pgbench'"))
    db.capture("--reseed", "--change-selection")
    wait_for(lambda: db.pg.contents("target") == db.pg.contents("source"), pause=0.2)
    stop(follower)
    db.changecat("verify", db.spool)
    assert len(seen) > 2 and db.lines("status", db.spool)[0]["epoch"] >= 2
