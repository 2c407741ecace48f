"""Standbys, failover, a restored source, and servers of two versions."""

import os
import signal
import subprocess
import time

import pytest

from tests.conftest import Pair, stop
from tests.harness.cluster import Cluster, wait_for
from tests.harness.histories import History


@pytest.fixture
def primary(own_pair):
    db = own_pair(hot_standby_feedback="on")
    db.source("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (0)")
    return db


def await_replay(db, standby):
    end = db.pg.wal_end("source")
    wait_for(lambda: standby.value("source", f"SELECT pg_last_wal_replay_lsn() >= '{end}'"))


def ids(db):
    return [change["new"]["id"] for change in db.changes("--op=insert,replace", db.spool) if "new" in change]


def test_a_restored_source_is_refused_by_capture_and_apply(primary):
    db = primary
    db.capture()
    with Cluster(copy_of=db.pg) as restored:
        restored.control("promote")
        for number in (1, 2):
            db.source(f"INSERT INTO t VALUES ({number})")
        db.apply("--sync-schema", db.capture())
        restored.rows("source", "SELECT pg_create_logical_replication_slot('s', 'pgrepack_fmt')")
        restored.rows("source", "INSERT INTO t VALUES (7)")
        other = ("capture", "-d", restored.address("source"), "-Ss", "-Enow", "-D")
        assert "restored to an earlier point" in db.refused(*other, db.spool)
        db.changecat(*other, db.directory / "fork")
        assert "restored" in db.refused_apply(db.directory / "fork")
    assert ids(db) == [0, 1, 2]
    db.assert_equal()


def test_capture_from_a_standby(primary):
    db = primary
    with Cluster(copy_of=db.pg, hot_standby_feedback="on") as standby:
        command = ("capture", "-d", standby.address("source"), "-Ss", "--create-slot", "-D", db.spool)
        if db.pg.major < 16:
            assert "standby" in db.refused(*command) or "recovery" in db.refused(*command)
            return
        process = db.pg.spawn("changecat", *command)
        wait_for(lambda: db.source("SELECT pg_log_standby_snapshot()") and db.batches(), pause=0.1)
        db.source("INSERT INTO t VALUES (1)")
        await_replay(db, standby)
        stop(process)
        db.changecat(*command, "-Enow")
        assert ids(db) == [0, 1]
        standby.control("promote")
        standby.rows("source", "INSERT INTO t VALUES (2)")
        db.changecat(*command, "-Enow")
        assert ids(db) == [0, 1, 2]


def test_a_promoted_standby_continues_the_spool(primary):
    db = primary
    if db.pg.major < 17:
        assert "17" in db.refused(*db.capture_command("--failover"))
        return
    db.source("SELECT pg_create_physical_replication_slot('standby', true)")
    following = {
        "primary_slot_name": "standby",
        "primary_conninfo": db.pg.address("postgres"),
        "hot_standby_feedback": "on",
        "sync_replication_slots": "on",
    }
    with Cluster(copy_of=db.pg) as standby:
        for name, value in following.items():
            standby.rows("postgres", f"ALTER SYSTEM SET {name} = '{value}'")
        standby.control("restart")
        await_replay(db, standby)
        db.capture("--failover")

        def is_synced():
            db.source("INSERT INTO t SELECT max(id) + 1 FROM t; SELECT pg_log_standby_snapshot()")
            db.capture()
            await_replay(db, standby)
            return standby.rows("source", "SELECT FROM pg_replication_slots WHERE synced AND NOT temporary")

        wait_for(is_synced, pause=0.1)
        db.source("INSERT INTO t VALUES (100)")
        db.apply("--sync-schema", db.capture())
        await_replay(db, standby)
        standby.control("promote")
        standby.rows("source", "INSERT INTO t VALUES (101)")
        db.changecat("capture", "-d", standby.address("source"), "-Enow", "-D", db.spool)
        db.apply("--sync-schema", db.spool)
        assert ids(db)[-2:] == [100, 101] and db.pg.contents("target") == standby.contents("source")


def test_files_apply_to_another_version(db, seed):
    """OTHER_PG_BINDIR names the other server, which needs no plugin."""
    if not os.environ.get("OTHER_PG_BINDIR"):
        pytest.skip("no other server is named")
    history = History(seed, with_ddl=True)
    db.source(history.create())
    db.capture()
    history.play(db.pg.connect("source"), 120)
    with Cluster(os.environ["OTHER_PG_BINDIR"]) as other:
        Pair(other).changecat("apply", "-dtarget", "--sync-schema", "--allow-drop", db.capture())
        assert other.contents("target") == db.pg.contents("source")


@pytest.fixture
def from_standby(primary):
    """Capture runs on a standby."""
    db = primary
    if db.pg.major < 16:
        pytest.skip("a standby cannot decode")
    with Cluster(copy_of=db.pg, hot_standby_feedback="on") as standby:
        command = ("capture", "-d", standby.address("source"), "-Ss", "--create-slot", "-D", db.spool)
        process = standby.spawn("changecat", *command, stderr=subprocess.PIPE)
        wait_for(lambda: db.source("SELECT pg_log_standby_snapshot()") and db.batches(), pause=0.1)
        db.source("INSERT INTO t VALUES (1)")
        wait_for(lambda: db.lines("status", db.spool)[0]["ready"] and ids(db) == [0, 1])
        yield db, standby, command, process


@pytest.mark.parametrize("ending", ["goes on", "is killed"])
def test_a_standby_is_promoted_under_capture(from_standby, ending):
    db, standby, command, process = from_standby
    process.send_signal(signal.SIGSTOP)
    standby.control("promote")
    standby.rows("source", "INSERT INTO t VALUES (2)")
    wait_for(lambda: standby.rows("source", "SELECT FROM pg_stat_replication WHERE sent_lsn = pg_current_wal_lsn()"))
    process.send_signal(signal.SIGCONT)
    wait_for(lambda: ids(db) == [0, 1, 2])
    if ending == "is killed":
        process.kill()
    standby.rows("source", "INSERT INTO t VALUES (3)")
    if ending == "goes on":
        wait_for(lambda: ids(db) == [0, 1, 2, 3])
        stop(process)
    for number in (4, 5):
        standby.rows("source", f"INSERT INTO t VALUES ({number})")
        db.changecat(*command, "-Enow")
    assert ids(db) == [0, 1, 2, 3, 4, 5]


def test_a_crashed_standby_is_waited_for(from_standby):
    db, standby, command, process = from_standby
    standby.configure(recovery_min_apply_delay="1h")
    standby.crash()
    assert any(b"the standby has replayed up to" in line for line in process.stderr)
    standby.configure(recovery_min_apply_delay=0)
    standby.control("reload")
    db.source("INSERT INTO t VALUES (2)")
    wait_for(lambda: ids(db) == [0, 1, 2])


def test_an_open_transaction_does_not_hold_up_capture_on_a_standby(from_standby):
    db, standby, command, process = from_standby
    slots = "SELECT FROM pg_replication_slots WHERE temporary"
    with db.pg.session("source") as rows:
        rows("BEGIN; INSERT INTO t VALUES (3)")
        asking = db.pg.spawn("changecat", "resnapshot", "--table=t", db.spool)
        wait_for(lambda: standby.rows("source", slots))
        db.source("SELECT pg_log_standby_snapshot(); INSERT INTO t VALUES (2)")
        wait_for(lambda: ids(db) == [0, 1, 2] and not standby.rows("source", slots))
        assert any(b"waits for an open transaction" in line for line in process.stderr)
        rows("COMMIT")
    wait_for(lambda: db.source("SELECT pg_log_standby_snapshot()") and asking.poll() is not None, pause=0.1)
    assert asking.returncode == 0 and sorted(ids(db)[4:]) == [0, 1, 2, 3]


def test_an_open_transaction_does_not_hold_up_an_older_one_on_a_standby(from_standby):
    db, standby, command, process = from_standby
    with db.pg.session("source") as older, db.pg.session("source") as newer:
        older("BEGIN; INSERT INTO t VALUES (2)")
        newer("BEGIN; INSERT INTO t VALUES (3)")
        db.pg.spawn("changecat", "resnapshot", "--table=t", db.spool)
        wait_for(lambda: standby.rows("source", "SELECT FROM pg_replication_slots WHERE temporary"))
        time.sleep(0.5)
        older("COMMIT")
        wait_for(lambda: ids(db) == [0, 1, 2], seconds=60, pause=0.2)
    assert any(b"pg_log_standby_snapshot()" in line for line in process.stderr)


def test_failover_for_an_existing_spool(primary):
    db = primary
    command = ("capture", "-dsource", "-Enow", "--failover", "-D", db.capture())
    if db.pg.major < 17:
        assert "17" in db.refused(*command)
        return
    db.changecat(*command)
    assert db.source("SELECT failover FROM pg_replication_slots") == [(True,)]
