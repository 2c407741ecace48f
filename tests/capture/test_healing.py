"""The writer's side of healing: stale tables, later snapshots, other selections and reseeds."""

import json

import pytest

from tests.conftest import stop
from tests.harness.cluster import wait_for
from tests.plugin.test_unprintable import BROKEN

TABLES = """CREATE TABLE a (id int PRIMARY KEY, secret text); CREATE TABLE b (id int PRIMARY KEY);
            CREATE TABLE log (n int);
            INSERT INTO a VALUES (1, 'first'); INSERT INTO b VALUES (1); INSERT INTO log VALUES (1), (2)"""


@pytest.fixture
def three(db):
    db.source(TABLES)
    return db


def healing(db):
    return json.loads(db.pg.attempt("changecat", "status", "--format=json", db.spool).stdout)["healing"]


def copied(db):
    """The tables of the last file, which must be a later snapshot."""
    lines = db.lines("dump", db.batches()[-1])
    assert lines[0]["resnapshot"]
    return sorted(line["table"] for line in lines if line["op"] == "replace")


def test_a_stale_table_is_copied_again(three):
    three.capture()
    three.source("DELETE FROM log WHERE n = 1")
    three.capture("--endpos", three.pg.wal_end("source"))
    assert [table["table"] for table in healing(three)["stale"]] == ["public.log"]
    assert "stale     public.log" in three.changecat("status", three.spool)
    three.capture()
    assert copied(three) == ["log"] and not healing(three)["stale"]


def test_a_copy_that_fails_keeps_no_other_table_stale(three):
    three.source(BROKEN)
    three.capture()
    three.source("INSERT INTO t VALUES (1, '1'); DELETE FROM log WHERE n = 1")
    three.capture()
    assert [table["table"] for table in healing(three)["stale"]] == ["public.t"]
    three.capture("--change-selection", "--exclude-column=t.v")
    assert not healing(three)["stale"]


def test_without_a_first_snapshot_it_takes_a_request(three):
    three.capture("--no-snapshot")
    assert "none that is stale" in three.refused("resnapshot", "-dsource", three.spool, status=2)
    three.source("UPDATE log SET n = 3")
    assert "changecat resnapshot" in three.refused("status", three.capture())
    assert three.refused("resnapshot", "-dsource", "--table=c", three.spool).count('matches "c"') == 1
    three.changecat("resnapshot", "-dsource", "--table=b", three.spool)
    assert copied(three) == ["b", "log"]
    three.changecat("status", three.spool)


def test_a_running_writer_heals_and_answers(three):
    writer = three.start_capture()
    three.source("DELETE FROM log WHERE n = 1")
    wait_for(lambda: "resnapshot" in three.changecat("dump", three.spool))
    three.changecat("resnapshot", "--table=a", three.spool)
    assert "a" in copied(three)
    three.source("INSERT INTO b VALUES (4242)")
    wait_for(lambda: "4242" in three.changecat("dump", three.spool))
    stop(writer)


def test_an_open_transaction_does_not_hold_up_the_stream(three):
    writer = three.start_capture()
    other = three.pg.connect("source")
    other.cursor().execute("BEGIN; INSERT INTO b VALUES (2)")
    three.source("DELETE FROM log WHERE n = 1")
    wait_for(lambda: "open transaction" in (healing(three)["problem"] or ""))
    three.source("INSERT INTO b VALUES (4242)")
    wait_for(lambda: "4242" in three.changecat("dump", three.spool))
    other.close()
    stop(writer)


def test_the_ledger_survives_a_lost_control_file_update(three):
    three.capture("--no-snapshot")
    control = (three.spool / "control").read_bytes()
    three.source("DELETE FROM log WHERE n = 1")
    three.capture()
    (three.spool / "control").write_bytes(control)
    three.pg.attempt("changecat", *three.capture_command("--endpos=now"))
    assert healing(three)["stale"]


def test_changing_the_selection(three):
    three.capture("--table=a,log")
    three.source("INSERT INTO a VALUES (2, 'hush'); INSERT INTO b VALUES (2); INSERT INTO log VALUES (4242)")
    wanted = ("--table=a,b", "--exclude-column=a.secret")
    assert "--change-selection" in three.refused(*three.capture_command(*wanted))
    assert "matches no column" in three.refused(*three.capture_command("--change-selection", "--exclude-column=a.x"))
    three.capture("--change-selection", *wanted)
    assert copied(three) == ["b"] and "left the selection" in three.changecat("dump", three.batches()[-1])
    three.source("ALTER TABLE a RENAME secret TO private; INSERT INTO a VALUES (3, 'hush')")
    three.capture(*wanted)
    three.source("ALTER TABLE a RENAME TO c; ALTER TABLE c RENAME TO a; INSERT INTO a VALUES (4, 'hush')")
    three.changecat("resnapshot", "-dsource", "--table=a", three.spool)
    printed = three.changecat("dump", three.spool)
    assert "hush" not in printed and "4242" not in printed
    three.capture("--change-selection")
    assert copied(three) == ["a", "log"] and "hush" in three.changecat("dump", three.batches()[-1])


def test_a_reseed(three):
    three.capture()
    three.capture("--reseed")
    three.source("SELECT pg_drop_replication_slot('s'); DELETE FROM b")
    assert "--reseed" in three.refused(*three.capture_command())
    three.capture("--reseed")
    assert copied(three) == ["a", "b", "log"] and three.changes(three.batches()[-1])[0]["op"] == "gap"
    three.source("INSERT INTO b VALUES (2); SELECT pg_replication_slot_advance('s', pg_current_wal_lsn())")
    three.source("SELECT pg_replication_slot_advance('s', pg_current_wal_lsn())")
    assert "--reseed --slot s_3" in three.refused(*three.capture_command("--reseed"))
    three.capture("--reseed", "--slot=s_3")
    assert three.lines("status", three.spool)[0]["epoch"] == 2
