"""The in-server worker."""

import fcntl
import os
import random
import shutil
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg2
import pytest

from tests.harness.cluster import wait_for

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


@pytest.mark.parametrize("ago", ["1 hour ago", "90min ago"])
def test_read_spool_takes_relative_times(table, ago):
    table.source("SELECT spool_start('w', snapshot => false)")
    table.source("INSERT INTO t VALUES (1)")
    table.source("SELECT spool_cut('w')")
    assert len(table.source(f"SELECT FROM read_spool('w', '{ago}') WHERE op = 'insert'")) == 1
    assert not table.source(f"SELECT FROM read_spool('w', NULL, '{ago}')")


def test_only_a_relative_time_is_not_read_by_the_server(table):
    table.source("SELECT spool_start('w'); SELECT spool_cut('w')")
    assert table.source("SELECT FROM read_spool('w', '2001-01-01 12:00 America/Chicago')")
    with pytest.raises(psycopg2.errors.InvalidParameterValue, match="long ago"):
        table.source("SELECT FROM read_spool('w', 'long ago')")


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


def stopped_spool(db):
    [(directory,)] = db.source("SELECT spool_start('w')")
    db.source("SELECT spool_stop('w')")
    return Path(directory)


def test_a_refused_start_keeps_the_files_that_were_there(table):
    directory = stopped_spool(table)
    (directory / "control").unlink()
    table.source("SELECT pg_drop_replication_slot('w')")
    before = {file.name: file.read_bytes() for file in directory.iterdir()}
    with pytest.raises(psycopg2.Error, match="(?s)no control file.*move that directory away"):
        table.source("SELECT spool_start('w')")
    assert {file.name: file.read_bytes() for file in directory.iterdir()} == before
    assert "ok" in table.changecat("verify", directory.rename(table.spool))
    table.source("SELECT spool_start('w')")


def test_a_failed_start_keeps_a_directory_that_was_made_for_it(table):
    directory = table.pg.data / "pgrepack_fmt" / "w"
    table.pg.as_owner("/bin/mkdir", "-p", directory)
    blocker = table.pg.connect("source").cursor()
    blocker.execute("BEGIN; INSERT INTO t VALUES (1)")
    with pytest.raises(psycopg2.errors.QueryCanceled):
        table.source("SET statement_timeout = '300ms'; SELECT spool_start('w')")
    assert list(directory.iterdir()) == []


@pytest.mark.parametrize("options", ["", ", snapshot => false", ", from_slot => 's'"])
def test_a_slot_that_is_made_during_the_start_is_neither_taken_nor_dropped(table, options):
    table.create_slot()
    session, rival = table.pg.connect("source").cursor(), table.pg.connect("source").cursor()
    with ThreadPoolExecutor() as pool:
        # This keeps the worker from connecting, after the session has found the name free.
        blocker = table.pg.connect("source").cursor()
        blocker.execute("BEGIN; LOCK pg_db_role_setting")
        start = pool.submit(ask, session, f"SELECT spool_start('w'{options})")
        try:
            wait_for(lambda: ask(rival, "SELECT FROM pg_locks WHERE NOT granted"))
            ask(rival, "SELECT pg_copy_logical_replication_slot('s', 'w')")
        finally:
            blocker.execute("ROLLBACK")
        with pytest.raises(psycopg2.errors.DuplicateObject):
            start.result()
    assert table.source("SELECT slot_name FROM pg_replication_slots ORDER BY 1") == [("s",), ("w",)]
    assert not list((table.pg.data / "pgrepack_fmt").iterdir())


@pytest.mark.parametrize(
    "database, plugin", [("target", "pgrepack_fmt"), ("source", "pgoutput"), ("source", "pgrepack_fmt")]
)
def test_drop_leaves_a_slot_that_only_shares_the_name(table, database, plugin):
    stopped_spool(table)
    table.source("SELECT pg_drop_replication_slot('w')")
    table.pg.rows(database, f"SELECT pg_create_logical_replication_slot('w', '{plugin}')")
    with pytest.raises(psycopg2.Error, match="reseed => true"):
        table.source("SELECT spool_start('w')")
    session = table.pg.connect("source")
    ask(session.cursor(), "SELECT spool_drop('w', true)")
    assert 'slot "w" was not dropped' in session.notices[0]
    assert table.source("SELECT database, plugin FROM pg_replication_slots") == [(database, plugin)]


@pytest.mark.parametrize("temporary", [False, True])
def test_a_spool_from_a_copy_owns_only_the_copy(table, temporary):
    table.create_slot()
    table.source("INSERT INTO t VALUES (1)")
    session = table.pg.connect("source").cursor()
    ask(session, f"SELECT spool_start('w', from_slot => 's', temporary => {temporary}); SELECT spool_cut('w')")
    assert spooled(table) == [1]
    assert table.source("SELECT temporary FROM pg_replication_slots WHERE slot_name = 'w'") == [(temporary,)]
    ask(session, "SELECT spool_drop('w', true)")
    assert table.source("SELECT slot_name FROM pg_replication_slots") == [("s",)]


def test_signals_reach_the_worker_whatever_pid_the_note_has(table):
    [(directory,)] = table.source("SELECT spool_start('w')")
    table.source("SELECT spool_cut('w')")
    worker = table.source("SELECT active_pid FROM pg_replication_slots")
    bystander = table.pg.connect("source")
    with open(f"{directory}/worker", "r+b") as note:
        note.write(struct.pack("i", bystander.get_backend_pid()))
    assert table.source("SELECT pid FROM spools") == worker
    table.source("INSERT INTO t VALUES (1)")
    table.source("SET statement_timeout = '20s'; SELECT spool_stop('w')")
    assert ask(bystander.cursor(), "SELECT state, pid FROM spools") == [("stopped", None)]
    assert spooled(table) == [0, 1]


def test_another_writer_is_neither_signalled_nor_awaited_for_ever(table):
    directory = stopped_spool(table)
    with (directory / "lock").open("r+") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        with pytest.raises(psycopg2.errors.ObjectInUse, match="not its worker"):
            table.source("SELECT spool_drop('w', true)")
        assert table.source("SELECT pid, batches FROM spools") == [(None, 1)]


def test_a_spool_from_before_the_workers_own_lock_goes_on(table):
    (stopped_spool(table) / "worker.lock").unlink()
    table.source("INSERT INTO t VALUES (1)")
    assert table.source("SELECT state, pid FROM spools") == [("stopped", None)]
    table.source("SELECT spool_start('w'); SELECT spool_cut('w')")
    assert spooled(table) == [0, 1]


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


def test_a_cut_reaches_a_worker_that_is_starting_after_a_crash(own_pair):
    db = own_pair(shared_preload_libraries="pgrepack_fmt")
    db.source(SETUP)
    directory = db.pg.data / db.source("SELECT spool_start('w')")[0][0]
    db.source("SELECT spool_cut('w')")
    db.source("INSERT INTO t VALUES (1)")
    db.pg.configure(post_auth_delay=1)
    db.pg.crash()
    postmaster = (db.pg.data / "postmaster.pid").read_text().split()[0]
    first_byte = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 0, 1, 0)

    def has_worker():
        children = Path(f"/proc/{postmaster}/task/{postmaster}/children").read_text().split()
        return b"worker for w" in db.pg.attempt("cat", *(f"/proc/{pid}/cmdline" for pid in children)).stdout

    def is_claimed():
        with (directory / "worker.lock").open() as claim:
            return fcntl.fcntl(claim, fcntl.F_GETLK, first_byte) != struct.pack("h", fcntl.F_UNLCK) + first_byte[2:]

    with db.pg.session("source") as rows, ThreadPoolExecutor() as pool:
        wait_for(has_worker)
        with (directory / "lock").open("r+") as lock:  # it keeps the worker between its claim and its connection
            fcntl.fcntl(lock, fcntl.F_OFD_SETLK, first_byte)
            wait_for(is_claimed)
            cut = pool.submit(rows, "SET statement_timeout = '10s'; SELECT spool_cut('w')")
            time.sleep(0.1)
        cut.result()
    assert db.changes("--op=insert", directory)[-1]["new"]["id"] == 1


def test_hints_for_missing_and_damaged_files(table):
    directory = table.pg.data / table.source("SELECT spool_start('w')")[0][0]
    for number in 1, 2:
        table.source(f"INSERT INTO t VALUES ({number})")
        table.source("SELECT spool_cut('w')")
    table.source("SELECT spool_stop('w')")
    first, second = sorted(directory.glob("*.chg"))[:2]

    def frames(data):
        return table.source(f"SELECT FROM read_frames('\\x{data.hex()}')")

    shutil.copytree(directory, table.spool)
    table.changecat("prune", "--before=now", table.spool)
    base = table.batches()[0].read_bytes()
    with pytest.raises(psycopg2.Error, match="A call for each file") as caught:
        frames(first.read_bytes() + base)
    assert "A start" not in caught.value.diag.message_hint and frames(base)

    damaged = bytearray(second.read_bytes())
    damaged[-10] ^= 1
    with pytest.raises(psycopg2.Error, match="(?s)from a copy.*changecat recover"):
        frames(damaged)

    second.unlink()
    with pytest.raises(psycopg2.Error, match="(?s)is missing.*from a copy.*changecat recover"):
        spooled(table)
    table.pg.attempt("changecat", "recover", "-o", table.stream, directory)
    assert [change["new"]["id"] for change in table.changes(table.stream) if "new" in change] == [0, 2]
