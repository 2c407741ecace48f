"""capture, spools and status."""

import random
import shutil
import signal
import stat
import subprocess
import threading

import pytest

from tests.conftest import stop
from tests.harness.cluster import wait_for


@pytest.fixture
def table(db):
    db.source("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (0, 'before')")
    return db


def grow(db, files):
    for _ in range(files):
        db.source("INSERT INTO t SELECT max(id) + 1, 'more' FROM t")
        db.capture()


def replays(db, spool=None):
    db.new_database("target")
    db.apply("--sync-schema", spool or db.spool)
    db.assert_has_source_rows()


def refused_capture(db, *options, **more):
    return db.refused(*db.capture_command("--endpos=now", *options), **more)


def slot(db, column):
    return db.source(f"SELECT {column} FROM pg_replication_slots WHERE slot_name = 's'")[0][0]


def test_snapshot_then_changes(table):
    table.capture()
    assert slot(table, "xmin") is None and len(table.source("SELECT FROM pg_replication_slots")) == 1
    grow(table, 2)
    table.capture()
    assert [file.name for file in table.batches()] == [f"000000000{number}.chg" for number in (1, 2, 3)]
    assert table.changes(table.batches()[2])[0]["new"] == {"id": 2, "v": "more"}
    assert {stat.S_IMODE(file.stat().st_mode) for file in table.spool.iterdir()} == {0o600}
    replays(table)


def test_endpos_now_takes_asynchronous_commits(table):
    table.capture()
    table.source("SET synchronous_commit = off; INSERT INTO t VALUES (1)")
    table.capture()
    replays(table)


def test_sealing_by_signal_age_and_size(table):
    process = table.start_capture()
    for number in range(1, 40):
        table.source(f"INSERT INTO t VALUES ({number})")
        wait_for(lambda: len(table.changes("--op=insert", table.spool)) == number)
    process.send_signal(signal.SIGHUP)
    wait_for(lambda: len(table.batches()) == 2)
    assert len(table.lines("info", "--frames", table.batches()[1])) == 4
    stop(process)
    for count, option in ((3, "--seal-age=1s"), (4, "--seal-size=1")):
        process = table.start_capture(option)
        table.source(f"INSERT INTO t VALUES (-{count})")
        wait_for(lambda: len(table.batches()) == count)
        stop(process)
    replays(table)


def test_the_slot_moves_while_the_tables_are_idle(table):
    table.source("CREATE TABLE busy (n int)")
    table.start_capture("--table=t")
    table.source("INSERT INTO busy SELECT generate_series(1, 1000)")
    end = table.lsn()
    wait_for(lambda: slot(table, f"confirmed_flush_lsn >= '{end}'"))
    assert sorted(file.name for file in table.spool.iterdir() if "chg" in file.name) == ["0000000001.chg"]


DDL = [
    "TRUNCATE t; INSERT INTO t VALUES (5, 'new')",
    "ALTER TABLE t ALTER v TYPE varchar(9) USING v || '!'",
    "DROP TABLE t; CREATE TABLE t AS SELECT 9 AS id",
    "ALTER TABLE t RENAME TO x; ALTER TABLE u RENAME TO t; ALTER TABLE x RENAME TO u",
    "ALTER TABLE t RENAME v TO x; ALTER TABLE t RENAME w TO v; ALTER TABLE t RENAME x TO w",
    "DROP TABLE t",
]


@pytest.mark.parametrize("statement", DDL)
@pytest.mark.parametrize("writer", ["capture", "worker"])
def test_ddl_between_snapshot_and_lock(db, statement, writer):
    db.source("CREATE TABLE t (id int PRIMARY KEY, v text, w text); CREATE TABLE u (LIKE t INCLUDING ALL)")
    db.source("INSERT INTO t VALUES (1, 'v', 'w'); INSERT INTO u VALUES (2, 'u', 'u'); CREATE EXTENSION pgrepack_fmt")
    first, second, third = (db.pg.connect("source").cursor() for _ in range(3))

    def await_wait_for(cursor):
        cursor.execute("SELECT txid_current() % 4294967296")
        waiting = f"SELECT FROM pg_locks WHERE NOT granted AND transactionid::text = '{cursor.fetchone()[0]}'"
        wait_for(lambda: db.source(waiting))

    # A new slot waits for two rounds of running transactions. One that begins later is not waited for: its DDL
    # commits after the snapshot, and its lock holds up the copy until then.
    first.execute("BEGIN; SELECT txid_current()")
    spools = []
    start = db.capture if writer == "capture" else lambda: db.source("SELECT pgrepack_fmt.spool_start('w')")[0][0]
    thread = threading.Thread(target=lambda: spools.append(start()))
    thread.start()
    await_wait_for(first)
    second.execute("BEGIN; SELECT txid_current()")
    first.execute("COMMIT")
    await_wait_for(second)
    third.execute(f"BEGIN; {statement}")
    second.execute("COMMIT")
    wait_for(lambda: db.source("SELECT FROM pg_locks WHERE NOT granted AND locktype = 'relation'"))
    third.execute("COMMIT")
    thread.join()
    if writer == "worker":
        db.source("SELECT pgrepack_fmt.spool_cut('w')")
    assert db.lines("info", spools[0])[0]["transactions"] == 1
    replays(db, spools[0])


def test_an_unfinished_snapshot_never_counts(table):
    table.source("INSERT INTO t SELECT i, md5(i::text) FROM generate_series(1, 1500000) i")
    process = table.pg.spawn("changecat", *table.capture_command())
    wait_for(lambda: list(table.spool.glob("*.partial")), pause=0.001)
    process.kill()
    assert "snapshot has not finished" in table.refused("verify", table.spool, status=3)
    wait_for(lambda: not table.source("SELECT FROM pg_replication_slots"))
    table.source("DELETE FROM t WHERE id > 5")
    replays(table, table.capture())


def test_an_existing_slot(table):
    table.create_slot()
    table.source("INSERT INTO t VALUES (1)")
    assert "already exists" in refused_capture(table)
    table.changecat("capture", "-dsource", "-Ss", "-Enow", "-D", table.spool)
    assert [change["op"] for change in table.changes(table.spool)] == ["insert"]


def test_from_slot(table):
    table.create_slot("theirs", "pgoutput")
    table.source("INSERT INTO t VALUES (1)")
    table.source("SELECT pg_create_physical_replication_slot('physical')")
    table.target("SELECT pg_create_logical_replication_slot('elsewhere', 'pgoutput')")
    theirs = "SELECT confirmed_flush_lsn, plugin FROM pg_replication_slots WHERE slot_name = 'theirs'"
    before = table.source(theirs)
    for name, words in (("physical", "is physical"), ("elsewhere", "another database"), ("nothing", "does not exist")):
        assert words in refused_capture(table, "--from-slot", name)
    assert len(table.changes(table.capture("--from-slot=theirs"))) == 1
    assert table.source(theirs) == before


def test_excluded_columns_never_reach_the_spool(table):
    assert "matches no column" in refused_capture(table, "--exclude-column=t.vv")
    assert "matches no table" in refused_capture(table, "--exclude-column=tt.v")
    table.capture("--exclude-column=t.v")
    grow(table, 1)
    assert [change["new"] for change in table.changes("--op=insert,replace", table.spool)[1:]] == [{"id": 0}, {"id": 1}]
    assert "another selection" in refused_capture(table, "--table=t")
    table.source("ALTER TABLE t RENAME TO renamed; INSERT INTO renamed VALUES (2, 'hush')")
    assert "hush" not in table.changecat("dump", table.capture())


def test_tables_with_no_identity_are_listed(table):
    table.source("CREATE TABLE bare (n int)")
    log = table.said(*table.capture_command("--endpos=now"))
    assert 'ALTER TABLE "public"."bare" REPLICA IDENTITY FULL;' in log and '"t"' not in log
    assert log[:2] == "20"


def test_command_after_sealing_and_group_access(table):
    copies = table.directory / "the copies"
    options = ("--group-access", "--on-seal", f"cp %p '{copies}/%f'")
    assert "command after sealing failed" in refused_capture(table, *options, status=3)
    copies.mkdir()
    table.source("INSERT INTO t VALUES (1)")
    table.capture(*options)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (table.spool, *table.batches())] == [0o750, 0o640, 0o640]
    replays(table, copies)


def test_a_second_writer_is_refused(table):
    table.start_capture()
    assert "another process is writing" in refused_capture(table, status=3)


def test_another_source_and_a_lost_or_advanced_slot(table):
    table.capture()
    assert "another source" in table.refused("capture", "-dtarget", "-Ss", "-D", table.spool)
    table.source("INSERT INTO t VALUES (1)")
    table.messages()
    assert "is ahead of spool" in refused_capture(table)
    table.changecat("capture", "-dsource", "--drop-slot", "-Ss")
    assert "--reseed" in refused_capture(table)
    assert "ok" in table.changecat("verify", table.spool)


@pytest.mark.parametrize("left_out", ["control", "nothing"])
def test_a_copy_of_a_spool_does_not_cost_the_slot(table, left_out):
    copy = shutil.copytree(table.capture(), table.directory / "copy", ignore=shutil.ignore_patterns(left_out))
    table.source("INSERT INTO t VALUES (1)")
    table.capture()
    said = table.refused("capture", "-dsource", "-Ss", "-D", copy, "--endpos=now")
    assert "give -D the original" in said and "drop" not in said
    table.changecat("capture", "-dsource", "-Sother", "--create-slot", "-D", table.directory / "new", "--endpos=now")
    replays(table, table.capture())


def test_an_invalidated_slot(own_pair):
    db = own_pair(max_slot_wal_keep_size="1MB")
    db.capture()
    for _ in range(3):
        db.source("SELECT pg_logical_emit_message(true, 'a', 'b'), pg_switch_wal()")
        db.source("CHECKPOINT")
    assert "was invalidated" in refused_capture(db)
    assert "was invalidated" in db.refused(
        "capture", "-dsource", "-Sn", "--create-slot", "--from-slot=s", "-D", db.directory / "n"
    )
    assert "is lost" in db.refused("status", "-dsource", db.spool)


def test_checks_at_start(own_pair):
    db = own_pair(wal_level="replica", max_replication_slots=1)
    assert "ALTER SYSTEM SET wal_level = logical" in refused_capture(db)
    db.pg.configure(wal_level="logical", **({"output_plugin_libraries": "pgoutput"} if db.pg.limits_plugins else {}))
    db.pg.crash()
    assert "Raise max_replication_slots" in refused_capture(db)
    if db.pg.limits_plugins:
        assert "ALTER SYSTEM SET output_plugin_libraries" in refused_capture(db, "--no-snapshot")
    db.source("CREATE ROLE plain LOGIN")
    assert 'ALTER ROLE "plain" REPLICATION' in refused_capture(db, PGUSER="plain")


def test_reconnects_after_a_crash(own_pair):
    db = own_pair()
    db.source("CREATE TABLE t (id int PRIMARY KEY)")
    process = db.start_capture(stderr=subprocess.PIPE)
    db.source("INSERT INTO t VALUES (1)")
    db.pg.crash()
    db.source("INSERT INTO t VALUES (2)")
    wait_for(lambda: len(db.changes("--op=insert", db.spool)) == 2)
    db.pg.control("restart", "-m", "fast", "-t", "10")
    stop(process)
    assert b"trying again" in process.stderr.read()


def test_every_flipped_bit_is_found(table, long):
    table.source("INSERT INTO t SELECT i, md5(i::text) FROM generate_series(1, 300) i")
    grow(table, 3)
    r = random.Random(1)
    for _ in range(1000 if long else 250):
        file = r.choice([*table.batches(), table.spool / "control"])
        whole = file.read_bytes()
        damaged = bytearray(whole)
        damaged[r.randrange(len(whole))] ^= 1 << r.randrange(8)
        file.write_bytes(damaged)
        assert f'{file.name}" at offset' in table.refused("verify", table.spool)
        file.write_bytes(whole)


def test_missing_swapped_and_foreign_files_are_found(table):
    grow(table, 1)
    foreign = table.directory / "foreign"
    table.changecat("capture", "-dsource", "-Sother", "--create-slot", "-Enow", "-D", foreign)
    grow(table, 3)
    files = table.batches()
    for file in files:
        whole = file.read_bytes()
        file.unlink()
        assert f'{file.name}" is missing' in table.refused("verify", table.spool)
        for content in (
            whole[:-1],
            whole[:-45],
            b"",
            whole + b"x",
            (foreign / files[0].name).read_bytes(),
            files[file == files[0]].read_bytes(),
        ):
            file.write_bytes(content)
            assert file.name in table.refused("verify", table.spool)
        file.write_bytes(whole)
    assert "is missing" in table.refused("verify", files[0], files[2])
    files[-1].unlink()
    assert "is missing" in refused_capture(table)


def test_a_spool_restored_from_an_older_copy(table):
    table.capture()
    shutil.copytree(table.spool, table.directory / "older")
    grow(table, 1)
    assert "lost its newest files" in table.refused("capture", "-dsource", "-D", table.directory / "older")


def test_status(table):
    process = table.start_capture()
    assert table.lines("status", table.spool)[0]["writer_running"]
    stop(process)
    table.apply("--sync-schema", table.spool)
    table.source("INSERT INTO t SELECT generate_series(1, 9999)")
    [status] = table.lines("status", "-dsource", "--target=target", table.spool)
    assert not status["writer_running"] and status["source"]["wal_status"] == "reserved"
    assert (
        status["source"]["held_bytes"] >= status["source"]["lag_bytes"] > 500000 and status["target"]["lag_bytes"] == 0
    )
    assert "lag is above" in table.refused("status", "-dsource", "--max-lag=100kB", table.spool)
    assert "not running" in table.changecat("status", "-dsource", "--max-lag=1GB", "--max-lag=1h", table.spool)
    table.capture()
    assert "lag is above" in table.refused("status", "-dtarget", "--max-lag=1ms", table.spool)
