"""Our defaults weaken no server: synchronous replication, and poolers."""

import os
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.conftest import stop
from tests.harness.cluster import AS_ROOT, wait_for
from tests.plugin.objects import read


def set_standbys(db, names):
    db.source(f"ALTER SYSTEM SET synchronous_standby_names = '{names}'")
    db.source("SELECT pg_reload_conf()")
    wait_for(lambda: db.source("SHOW synchronous_standby_names") == [(names,)])

    # Commits begin to wait only once the checkpointer has read the setting.
    db.pg.run("psql", "-Xq", "-dsource", "-c", "CHECKPOINT")


def insert(db, number):
    return db.pg.spawn("psql", "-Xq", "-dsource", "-c", f"INSERT INTO t VALUES ({number})")


def slot_is_past(db, lsn):
    return db.source(f"SELECT FROM pg_replication_slots WHERE confirmed_flush_lsn > '{lsn}'")


def test_capture_is_a_synchronous_standby_only_by_name(own_pair):
    db = own_pair()
    db.source("CREATE TABLE t (id int PRIMARY KEY)")
    process = db.start_capture()
    writers = []
    for number, names in enumerate(["*", 'ANY 1 (other, "*")'], 1):
        set_standbys(db, names)
        before = db.lsn()
        writers.append(insert(db, number))
        wait_for(
            lambda: db.lines("status", db.spool)[0]["complete_lsn"] > before and len(db.changes(db.spool)) > number
        )
        wait_for(lambda: db.source("SELECT FROM pg_stat_replication WHERE flush_lsn IS NULL"))
    stop(process)
    assert slot_is_past(db, before) and [writer.poll() for writer in writers] == [None, None]
    set_standbys(db, 'FIRST 1 (*, "ChangeCat")')
    db.start_capture()
    assert insert(db, 3).wait(30) == 0


def test_the_slot_moves_without_confirmations(own_pair):
    db = own_pair(synchronous_standby_names="*", synchronous_commit="local")
    db.source("CREATE TABLE t (id int PRIMARY KEY)")
    db.start_capture()
    before = db.lsn()
    writer = db.pg.spawn("psql", "-Xq", "-dsource", "-c", "SET synchronous_commit = on; INSERT INTO t VALUES (1)")
    wait_for(lambda: slot_is_past(db, before), seconds=60, pause=0.2)
    db.source("INSERT INTO t VALUES (2)")
    wait_for(lambda: len(db.changes("--op=insert", db.spool)) == 2)
    assert writer.poll() is None


DDL = "ALTER TABLE t ADD v int DEFAULT 1 CHECK (v > 0)"
FORMAT_NOTE = "so it takes format 1"


def alter(db):
    return db.pg.spawn("psql", "-Xq", "-dsource", "-c", f"SET synchronous_commit = on; {DDL}")


def formats(db):
    return [2 if any(c["op"] == "object" for c in read(db.pg, path)) else 1 for path in db.batches()]


@pytest.mark.parametrize("named", ["from the start", "between runs", "while it runs", "while it waits"])
def test_ddl_returns_where_capture_is_a_synchronous_standby(own_pair, named):
    db = own_pair(synchronous_commit="local", wal_sender_timeout=0)
    db.source("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (0)")
    if named == "between runs":
        db.capture()
    if not named.startswith("while"):
        set_standbys(db, "changecat")
    process = db.start_capture(stderr=subprocess.PIPE)
    if named == "while it waits":
        locker = db.pg.connect("source").cursor()
        process.send_signal(signal.SIGSTOP)
        [(sender,)] = db.source("SELECT pid FROM pg_stat_replication")
        os.kill(sender, signal.SIGSTOP)
        db.source("CREATE INDEX ON t (id)")
        locker.execute("BEGIN; SET LOCAL synchronous_commit = on; COMMENT ON TABLE t IS 'x'; LOCK t")
        os.kill(sender, signal.SIGCONT)
        wait_for(lambda: db.source("SELECT FROM pg_locks WHERE NOT granted"))
        set_standbys(db, "changecat")
        committed = ThreadPoolExecutor().submit(locker.execute, "COMMIT")
        wait_for(lambda: "as a synchronous standby" in db.pg.log.read_text())
        process.send_signal(signal.SIGCONT)
        committed.result(30)
    set_standbys(db, "changecat")
    assert alter(db).wait(30) == 0
    db.source("SELECT pg_terminate_backend(pid) FROM pg_stat_replication")
    db.source("SET synchronous_commit = on; INSERT INTO t VALUES (1, 2)")
    stop(process)
    assert process.stderr.read().decode().count(FORMAT_NOTE) == 1
    assert formats(db)[0] == (1 if named == "from the start" else 2) and formats(db)[-1] == 1
    db.changecat("prune", "--before", db.now(), db.spool)
    db.apply("--sync-schema", db.spool)
    db.assert_equal()


@pytest.mark.parametrize("names", ["pg_recvlogical", "*"])
def test_a_synchronous_standby_in_format_2_fails_and_can_go_on_in_format_1(own_pair, names):
    db = own_pair(synchronous_commit="local", synchronous_standby_names=names)
    db.source("CREATE TABLE t (id int PRIMARY KEY)")
    db.create_slot()
    command = ("pg_recvlogical", "-dsource", "-Ss", "--start", "--no-loop", "-F1", "-s1", "-f", db.stream)
    receiver = db.pg.spawn(*command, "-oformat-version=2", stderr=subprocess.PIPE)
    db.source("SET synchronous_commit = on; INSERT INTO t VALUES (1)")
    writer = alter(db)
    assert receiver.wait(20) == 1 and b"format-version" in receiver.stderr.read()
    db.await_idle_slots()
    db.pg.spawn(*command)
    assert writer.wait(30) == 0


def test_capture_keeps_format_2_where_only_a_star_matches(own_pair):
    db = own_pair(synchronous_commit="local", synchronous_standby_names="*")
    db.source("CREATE TABLE t (id int PRIMARY KEY)")
    process = db.start_capture(stderr=subprocess.PIPE)
    writer = alter(db)
    for _ in range(5):
        attempt = wait_for(lambda: db.source("SELECT waitstart FROM pg_locks WHERE waitstart IS NOT NULL"))
        wait_for(lambda: db.source("SELECT waitstart FROM pg_locks WHERE waitstart IS NOT NULL") != attempt)
    db.pg.spawn("pg_receivewal", "--synchronous", "-D", db.directory)
    assert writer.wait(30) == 0
    stop(process)
    assert FORMAT_NOTE not in process.stderr.read().decode() and "as a synchronous" not in db.pg.log.read_text()
    db.apply("--sync-schema=all", db.capture())
    db.assert_same_schema()


def test_a_later_lock_only_delays_capture(own_pair):
    db = own_pair(wal_sender_timeout="1s", lock_timeout="1s", statement_timeout="2s")
    db.source("CREATE TABLE t (id int PRIMARY KEY)")
    db.capture()
    db.source(DDL)
    locker = db.pg.connect("source").cursor()
    locker.execute("BEGIN; LOCK t")
    process = db.pg.spawn("changecat", *db.capture_command("--endpos=now"), stderr=subprocess.PIPE)
    wait_for(lambda: db.source("SELECT FROM pg_locks WHERE NOT granted"))
    time.sleep(3)
    assert process.poll() is None
    locker.execute("COMMIT")
    assert process.wait(30) == 0 and process.stderr.read().count(b"streaming from") == 1
    db.apply("--sync-schema=all", db.spool)
    db.assert_same_schema()


@pytest.fixture
def pooler(db):
    if not shutil.which("pgbouncer", path="/usr/sbin:/usr/bin"):
        pytest.skip("PgBouncer is not installed")
    started = []

    def start(settings):
        home = db.directory / "pooler"
        home.mkdir()
        db.directory.chmod(0o755)
        if AS_ROOT:
            shutil.chown(home, "postgres")
        (home / "users").write_text('"postgres" ""\n')
        (home / "ini").write_text(
            f"[databases]\n* = host={db.pg.root}\n[pgbouncer]\nunix_socket_dir = {home}\nlisten_port = 5432\n"
            f"auth_type = trust\nauth_file = {home}/users\n{settings}\n"
        )
        program = shutil.which("pgbouncer", path="/usr/sbin:/usr/bin")
        started.append(db.pg.spawn(program, *(["-upostgres"] if AS_ROOT else []), home / "ini"))
        wait_for(lambda: list(home.glob(".s.PGSQL.5432")))
        return lambda database: f"host={home} dbname={database}"

    db.source("CREATE TYPE e AS ENUM ('a'); CREATE TABLE t (id int PRIMARY KEY, v e); INSERT INTO t VALUES (1, 'a')")
    db.capture()
    return start


@pytest.mark.parametrize("size", [1, 20])
def test_a_session_pooler(db, pooler, size):
    through = pooler(f"pool_mode = session\ndefault_pool_size = {size}")
    if size == 1:
        db.target("CREATE TYPE e AS ENUM ('a')")
    db.changecat("apply", "-d", through("target"), "--sync-schema", db.spool)
    db.assert_equal()
    assert db.lines("status", "-d", through("source"), db.spool)[0]["source"]["slot_exists"]


def test_jobs_behind_a_session_pooler(db, pooler):
    db.apply("--sync-schema", db.spool)
    db.source("INSERT INTO t SELECT generate_series(2, 50), 'a'")
    db.changecat("apply", "-d", pooler("pool_mode = session")("target"), "-j2", "--window=100kB", db.capture())
    db.assert_equal()


@pytest.mark.parametrize("settings", ["transaction", "transaction\nserver_round_robin = 1", "statement"])
def test_a_transaction_pooler_gets_no_setting(db, pooler, settings):
    through = pooler(f"pool_mode = {settings}")
    warming = [db.pg.spawn("psql", "-Xc", "SELECT pg_sleep(0.2)", through("target")) for _ in range(2)]
    assert [process.wait() for process in warming] == [0, 0]
    assert "pool_mode = session" in db.refused("apply", "-d", through("target"), "--sync-schema", db.spool)
    assert "pool_mode = session" in db.refused("capture", "-d", through("source"), "-D", db.spool)
    if settings != "statement":
        assert "no position yet" in db.changecat("status", "-d", through("target"), db.spool)
    changed = (
        "SELECT name FROM pg_settings WHERE source = 'session' AND name NOT IN ('application_name', 'client_encoding')"
    )
    for database in ("source", "target") * 3:
        assert db.pg.run("psql", "-XAtc", changed, through(database)) == b""


def test_ddl_heeds_the_databases_lock_timeout(db):
    db.source("CREATE TABLE t (id int PRIMARY KEY)")
    db.apply("--sync-schema", db.capture())
    db.target("ALTER DATABASE target SET lock_timeout = '100ms'")
    reader = db.pg.connect("target").cursor()
    reader.execute("BEGIN; TABLE t")
    db.source("ALTER TABLE t ADD c int")
    process = db.pg.spawn("changecat", "apply", "-dtarget", "--sync-schema", db.capture(), stderr=subprocess.PIPE)
    assert b"lock timeout; trying again in 0.1 s" in process.stderr.readline()
    assert b"trying again in 0.2 s" in process.stderr.readline()
    began = time.monotonic()
    db.target("SET lock_timeout = 0; TABLE t")
    assert time.monotonic() - began < 20 and process.poll() is None
    reader.execute("COMMIT")
    assert process.wait(60) == 0
    db.assert_equal()


def test_a_pooler_that_cannot_be_probed_is_not_used(db, pooler):
    through = pooler("pool_mode = transaction\nmax_client_conn = 1")
    assert "a second connection" in db.refused("apply", "-d", through("target"), db.spool, status=3)


def test_capture_lets_a_smart_shutdown_finish(own_pair):
    db = own_pair()
    db.source("CREATE TABLE t (id int PRIMARY KEY)")
    db.start_capture()
    db.source("INSERT INTO t VALUES (1)")
    db.pg.control("restart", "-m", "smart")
    db.source("INSERT INTO t VALUES (2)")
    wait_for(lambda: len(db.changes("--op=insert", db.spool)) == 2)
