"""Capture and apply neither hang nor end while a server is slow, locked or frozen."""

import contextlib
import os
import signal
import subprocess

import pytest

from tests.conftest import stop
from tests.harness.cluster import wait_for


@pytest.fixture
def table(db):
    db.source("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (0)")
    return db


@contextlib.contextmanager
def frozen(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


def our_processes(db):
    return [pid for (pid,) in db.source("SELECT pid FROM pg_stat_activity WHERE application_name = 'changecat'")]


def postmaster(db):
    return int((db.pg.data / "postmaster.pid").read_text().split()[0])


def await_lock_wait(db):
    wait_for(lambda: db.source("SELECT FROM pg_locks WHERE NOT granted"))


def await_line(process, words):
    assert any(words.encode() in line for line in process.stderr)


def test_capture_leaves_a_frozen_walsender(table):
    process = table.start_capture("--receive-timeout=2s", stderr=subprocess.PIPE)
    with frozen(table.pg.value("source", "SELECT active_pid FROM pg_replication_slots")):
        await_line(process, "silent for 2 s")
    table.source("INSERT INTO t VALUES (1)")
    wait_for(lambda: table.changes("--op=insert", table.spool))


def test_capture_stops_on_a_frozen_server(table):
    process = table.start_capture()
    with frozen(*our_processes(table), postmaster(table)):
        stop(process)
        connecting = table.pg.spawn("changecat", *table.capture_command())
        wait_for(lambda: table.lines("status", table.spool)[0]["writer_running"])
        stop(connecting)


def test_the_snapshot_outlasts_a_lock_timeout_and_stops(table):
    table.source("ALTER DATABASE source SET lock_timeout = '1ms'")
    writer = table.pg.connect("source").cursor()
    writer.execute("BEGIN; INSERT INTO t VALUES (1)")
    process = table.pg.spawn("changecat", *table.capture_command())
    wait_for(lambda: table.source("SELECT FROM pg_locks WHERE waitstart < now() - interval '0.3 s'"))
    stop(process)
    wait_for(lambda: not table.source("SELECT FROM pg_replication_slots"))


@pytest.mark.parametrize("rows", [1, 50000])
@pytest.mark.parametrize("options", [[], ["--ordered"]])
@pytest.mark.parametrize("holding", ["LOCK t", "INSERT INTO t VALUES (1)"])
def test_apply_stops_while_it_waits_for_a_lock(table, rows, options, holding):
    table.apply("--sync-schema", table.capture())
    table.target("ALTER DATABASE target SET lock_timeout = '1ms'")
    table.source(f"INSERT INTO t SELECT i, repeat('x', 900) FROM generate_series(1, {rows}) i")
    holder = table.pg.connect("target").cursor()
    holder.execute(f"BEGIN; {holding}")
    process = table.pg.spawn("changecat", "apply", "-dtarget", "--follow", *options, table.capture())
    await_lock_wait(table)
    stop(process)
    wait_for(lambda: not our_processes(table))
    holder.execute("ROLLBACK")
    table.apply(table.spool)
    table.assert_equal()


def test_apply_stops_on_a_frozen_server(table):
    process = table.pg.spawn("changecat", "apply", "-dtarget", "--follow", "--sync-schema", table.capture())
    wait_for(lambda: table.target("SELECT FROM pg_class WHERE relname = 't'"))
    [backend] = our_processes(table)
    with frozen(backend):
        table.source("INSERT INTO t SELECT i, repeat('x', 900) FROM generate_series(1, 5000) i")
        table.capture()
        with frozen(postmaster(table)):
            stop(process)


def test_apply_stops_on_a_silent_pipe(db):
    process = db.pg.spawn("changecat", "apply", "-dtarget", "-", stdin=subprocess.PIPE)
    wait_for(lambda: int(open(f"/proc/{process.pid}/status").read().split("SigCgt:")[1].split()[0], 16) >> 14 & 1)
    process.terminate()
    assert process.wait(30) == 3


def test_applys_pauses_grow_across_connections(table):
    table.apply("--sync-schema", table.capture())
    table.target(
        """CREATE FUNCTION busy() RETURNS bool LANGUAGE plpgsql AS $$ BEGIN RAISE SQLSTATE '40P01'; END $$;
           ALTER TABLE t ADD CHECK (busy()) NOT VALID"""
    )
    table.source("INSERT INTO t VALUES (1)")
    process = table.pg.spawn("changecat", "apply", "-dtarget", "--follow", table.capture(), stderr=subprocess.PIPE)
    assert [process.stderr.readline().split()[-2] for _ in range(4)] == [b"0.1", b"0.2", b"0.4", b"0.8"]


def test_a_slot_of_the_same_name_is_not_the_spools(table):
    table.capture()
    table.source("SELECT pg_drop_replication_slot('s')")
    assert "does not exist" in table.refused("status", "-dsource", table.spool)
    table.target("SELECT pg_create_logical_replication_slot('s', 'pgrepack_fmt')")
    assert "another database" in table.refused("status", "-dsource", table.spool)
    table.target("SELECT pg_drop_replication_slot('s')")
    table.changecat("capture", "-dsource", "-Ss", "--create-slot", "-Enow", "-D", table.directory / "new")
    assert "not this spool's" in table.refused("status", "-dsource", table.spool)
    assert "may feed another" in table.refused("capture", "-dsource", "--drop-slot", "-D", table.spool)
    table.changecat("status", "-dsource", table.directory / "new")
