"""The in-server worker."""

import os
import random
import time
from pathlib import Path

import psycopg2
import pytest

from harness.cluster import wait_for

SETUP = """CREATE EXTENSION pgrepack_fmt; CREATE TABLE t (id int PRIMARY KEY, v text);
   INSERT INTO t VALUES (0, 'before');
           CREATE TABLE other (n int, v text); ALTER DATABASE source SET search_path = public, pgrepack_fmt"""


@pytest.fixture
def table(db):
    db.source(SETUP)
    return db


def ask(cursor, query):
    cursor.execute(query)
    return cursor.fetchall()


def spooled(db, name="w"):
    return [
        id for (id,) in db.source(f"SELECT (new ->> 'id')::int FROM read_spool('{name}') WHERE op IN ('insert', 'row')")
    ]


def nothing_is_left(db):
    wait_for(lambda: not db.source("SELECT FROM pg_stat_activity WHERE backend_type = 'pgrepack_fmt worker'"))
    return not db.source("SELECT FROM pg_replication_slots") and not list((db.pg.data / "pgrepack_fmt").glob("*"))


def test_start_cut_stop_resume_and_drop(table):
    [(directory,)] = table.source("SELECT spool_start('w', '{public.t}')")
    start = table.lsn()
    table.source("SET synchronous_commit = off; INSERT INTO t VALUES (1); INSERT INTO other VALUES (1)")
    [(number, file, covers)] = table.source(f"SELECT number, file, end_lsn > '{start}' FROM spool_cut('w')")
    assert (number, file, covers) == (2, f"{directory}/0000000002.chg", True)
    assert table.source(f"SELECT number FROM spool_cut('w', '{start}')")[0][0] <= 2
    assert table.source("SELECT name, state, tables, batches, bytes > 0, last_error FROM spools") == [
        ("w", "streaming", ["public.t"], 2, True, None)
    ]
    assert table.source(
        "SELECT xmin, backend_xmin FROM pg_replication_slots JOIN pg_stat_activity ON pid = active_pid"
    ) == [(None, None)]
    table.source("INSERT INTO t VALUES (2)")
    table.source("SELECT spool_stop('w')")
    table.source("INSERT INTO t VALUES (3)")
    assert spooled(table) == [0, 1, 2] and table.source("SELECT state FROM spools") == [("stopped",)]
    with pytest.raises(psycopg2.Error, match="is not running"):
        table.source("SELECT spool_cut('w')")
    table.source("SELECT spool_start('w'); SELECT spool_start('w', '{t}'); SELECT spool_drop('w')")
    assert not table.source("TABLE spools") and not table.source("TABLE pg_replication_slots")
    table.apply("--sync-schema", directory)
    assert table.target("SELECT count(*) FROM t") == [(4,)]
    table.source("SELECT spool_drop('w', delete_files => true)")
    assert nothing_is_left(table)


def test_read_spool_between_bounds(table):
    table.source("SELECT spool_start('w', snapshot => false)")
    marks = []
    for number in (1, 2, 3):
        marks.append((table.lsn(), table.now()))
        table.source(f"INSERT INTO t VALUES ({number})")
    table.source("SELECT spool_cut('w')")
    for bounds in (
        f"'{marks[1][0]}'::pg_lsn, '{marks[2][0]}'",
        f"'{marks[1][1]}', '{marks[2][1]}'",
        f"'{marks[1][1]}'::timestamptz, '{marks[2][1]}'",
    ):
        assert table.source(f"SELECT new FROM read_spool('w', {bounds}) WHERE op = 'insert'") == [
            ({"id": 2, "v": None},)
        ]


@pytest.mark.parametrize(
    "call, words",
    [
        ("SELECT spool_start('../w')", "not a valid name"),
        ("SELECT spool_start(NULL)", "not a valid name"),
        ("SELECT spool_cut('w')", "does not exist"),
        ("SELECT spool_start('w', '{nothing}')", "does not exist"),
        ("SELECT spool_start('w', '{t,NULL}')", "null"),
        ("SELECT spool_start('w', '{}')", "is empty"),
        ("SELECT spool_start('w', '{scratch}')", "unlogged"),
        ("SELECT spool_start('w', '{seen}')", "a view"),
        ("SELECT spool_start('w', from_slot => 'nothing')", "does not exist"),
        ("INSERT INTO t VALUES (1); SELECT spool_start('w')", "performed writes"),
    ],
)
def test_bad_input_leaves_nothing(table, call, words):
    table.source("CREATE UNLOGGED TABLE scratch (); CREATE VIEW seen AS SELECT")
    with pytest.raises(psycopg2.Error, match=words):
        table.source(call)
    assert nothing_is_left(table)


def test_a_cancelled_start_leaves_nothing(table):
    blocker = table.pg.connect("source").cursor()
    blocker.execute("BEGIN; INSERT INTO t VALUES (1)")
    with pytest.raises(psycopg2.errors.QueryCanceled):
        table.source("SET statement_timeout = '300ms'; SELECT spool_start('w')")
    assert nothing_is_left(table)


def test_the_workers_errors_reach_the_caller_and_the_view(table):
    table.source("SELECT pg_create_physical_replication_slot('physical', true)")
    with pytest.raises(psycopg2.Error, match="is physical"):
        table.source("SELECT spool_start('w', from_slot => 'physical')")
    table.source("SELECT spool_start('w'); SELECT spool_cut('w')")
    with pytest.raises(psycopg2.Error, match="beyond the end of WAL"):
        table.source("SELECT spool_cut('w', 'FF/0')")
    [(directory,)] = table.source("SELECT directory FROM spools")
    os.mkdir(f"{directory}/0000000002.chg.partial")
    table.source("INSERT INTO t VALUES (1)")
    with pytest.raises(psycopg2.Error, match="could not create"):
        table.source("SELECT spool_cut('w')")
    assert table.source("SELECT state, last_error ~ 'could not create' FROM spools") == [("failed", True)]
    os.rmdir(f"{directory}/0000000002.chg.partial")
    table.source("SELECT spool_start('w'); SELECT spool_cut('w'); SELECT pg_terminate_backend(pid, 5000) FROM spools")
    assert spooled(table) == [0, 1]
    table.source("INSERT INTO t VALUES (2)")
    with pytest.raises(psycopg2.errors.AdminShutdown):
        table.source("SELECT spool_cut('w')")


def test_no_free_worker_slot(own_pair):
    db = own_pair(max_worker_processes=1)
    db.source(SETUP)
    with pytest.raises(psycopg2.Error, match="no background worker slot"):
        db.source("SELECT spool_start('w')")
    assert nothing_is_left(db)


def test_a_temporary_spool(table):
    table.source("ALTER TABLE t ALTER v SET STORAGE EXTERNAL; ALTER TABLE other ALTER v SET STORAGE EXTERNAL")
    session = table.pg.connect("source")
    [(directory,)] = ask(session.cursor(), "SELECT spool_start('w', '{t}', temporary => true)")
    table.source(
        """BEGIN; INSERT INTO other VALUES (1, repeat('o', 9000)); SAVEPOINT a; INSERT INTO other VALUES (2);
           INSERT INTO t VALUES (1, repeat('t', 9000)); RELEASE a; SAVEPOINT b; INSERT INTO other VALUES (3);
           INSERT INTO t VALUES (2); ROLLBACK TO b; TRUNCATE other;
           INSERT INTO t VALUES (3) ON CONFLICT DO NOTHING; END"""
    )
    with pytest.raises(psycopg2.errors.LockNotAvailable):
        table.source("SET lock_timeout = '50ms'; TRUNCATE t")
    wait_for(
        lambda: not table.source("SELECT FROM pg_stat_activity JOIN spools USING (pid) WHERE backend_xmin IS NOT NULL")
    )
    ask(session.cursor(), "BEGIN; LOCK t; SELECT spool_cut('w')")
    table.apply("--sync-schema", directory)
    session.cursor().execute("TRUNCATE t; INSERT INTO t VALUES (4); COMMIT")
    assert table.target("SELECT id, length(v) FROM t ORDER BY id") == [(0, 6), (1, 9000), (3, None)]
    with pytest.raises(psycopg2.Error, match="has a new file"):
        ask(session.cursor(), "SELECT spool_cut('w')")
    session.close()
    wait_for(lambda: nothing_is_left(table))


def test_an_idle_worker_uses_no_cpu_and_releases_wal(table):
    table.source("SELECT spool_start('w', '{t}')")
    table.source("INSERT INTO other VALUES (1)")
    end = table.lsn()
    wait_for(lambda: table.source(f"SELECT FROM pg_replication_slots WHERE confirmed_flush_lsn >= '{end}'"))
    [(pid,)] = table.source("SELECT pid FROM spools")

    def wakings():
        return int(Path(f"/proc/{pid}/status").read_text().split("voluntary_ctxt_switches:")[1].split()[0])

    before, began = wakings(), time.monotonic()
    time.sleep(1)
    assert wakings() - before < 40 * (time.monotonic() - began)


@pytest.mark.parametrize("preloaded", [True, False])
def test_crashes_lose_and_repeat_nothing(own_pair, preloaded):
    db = own_pair(shared_preload_libraries="pgrepack_fmt" if preloaded else "", logical_decoding_work_mem="64kB")
    r = random.Random(1)
    db.source(SETUP)
    [(directory,)] = db.source("SELECT spool_start('w')")
    ask(db.pg.connect("source").cursor(), "SELECT spool_start('brief', '{t}', temporary => true)")
    db.source("BEGIN; INSERT INTO t SELECT generate_series(1, 3000); PREPARE TRANSACTION 'open throughout'")
    load = db.directory / "load.sql"
    load.write_text("INSERT INTO other VALUES (:client_id, md5(random()::text));")
    for turn in range(5):
        db.pg.spawn("pgbench", "-n", "-c2", "-T60", "-f", load, "source")
        time.sleep(r.uniform(0.05, 0.4))
        db.source("SELECT spool_cut('w'), pg_switch_wal()")
        time.sleep(r.uniform(0, 1.2))
        db.pg.control("restart", "-m", "fast" if turn == 2 else "immediate", "-t", "20")
        if not preloaded:
            db.source("SELECT spool_start('w')")
    db.source("COMMIT PREPARED 'open throughout'")
    db.source("SELECT spool_cut('w')")
    assert db.source("SELECT name FROM spools") == [("w",)] and not (Path(directory).parent / "brief").exists()
    assert "repeated" not in db.changecat("verify", directory)
    db.apply("--sync-schema", directory)
    db.assert_equal()
