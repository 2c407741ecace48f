"""Readers and history commands across stale tables, later snapshots, selections and reseeds."""

import re
import shutil

import pytest

from tests.harness.cluster import wait_for

TABLES = """CREATE TABLE a (id int PRIMARY KEY, n int, secret text); CREATE TABLE b (id int PRIMARY KEY);
            CREATE TABLE log (n int); INSERT INTO a VALUES (1, 1, 'hush'); INSERT INTO b VALUES (1);
            INSERT INTO log VALUES (1), (2)"""
DROP_SLOT = "SELECT pg_drop_replication_slot('s')"


@pytest.fixture
def three(db):
    db.source(TABLES)
    return db


def ids(db, *arguments):
    return [change["new"]["id"] for change in db.changes("--table=b", *arguments) if change["op"] == "insert"]


def stale(db, path):
    return [table["table"] for table in db.lines("info", path)[0]["tables"] if table.get("stale")]


def capture_without_healing(db):
    db.capture("--endpos", db.pg.wal_end("source"))


def reseed(db, lost="SELECT"):
    db.source(f"{DROP_SLOT}; {lost}")
    db.capture("--reseed")


def assert_loads(db, path):
    db.new_database("target")
    db.apply("--sync-schema", path)
    db.assert_equal()


def test_epochs_whose_lsns_overlap(own_pair):
    db = own_pair()
    db.source(TABLES)
    db.capture()
    db.pg.control("stop")
    shutil.copytree(db.pg.data, db.pg.root / "backup")
    db.pg.control("start")
    db.source("CREATE TABLE filler AS SELECT generate_series(1, 20000)")
    db.source("INSERT INTO b VALUES (2)")
    db.source("INSERT INTO b VALUES (3)")
    db.capture()
    two, three = (line["end_lsn"] for line in db.lines("info", "--transactions", db.spool)[-2:])
    follower = db.pg.spawn("sh", "-c", 'exec changecat dump --follow "$0" >"$1"', db.spool, db.directory / "feed")
    db.pg.control("stop")
    restore = 'rm -r "$1"/* && cp -a "$0"/. "$1" && chown -R --reference="$1"/.. "$1"'
    db.pg.run("sh", "-c", restore, db.pg.root / "backup", db.pg.data)
    db.pg.control("start")
    db.capture("--reseed")
    between = db.now()
    db.source("INSERT INTO b VALUES (4242)")
    db.source("UPDATE a SET n = 2")
    db.capture()
    wait_for(lambda: "4242" in (db.directory / "feed").read_text())
    follower.kill()

    seeded, inserted, _ = db.lines("info", "--transactions", db.spool)[-3:]
    assert seeded["epoch"] == 1 and "up to 1:" in db.changecat("verify", db.spool)
    assert ids(db, db.spool) == [2, 3, 4242]
    assert ids(db, "--start", two, db.spool) == ids(db, "--start", f"0:{two}", *db.batches()) == [3, 4242]
    assert ids(db, "--start", two, "--end", three, db.spool) == [3]
    assert ids(db, "--start", seeded["end_lsn"], db.spool) == ids(db, "--start", between, db.spool) == [4242]
    assert ids(db, "--end", inserted["end_lsn"], db.spool) == [2, 3, 4242]
    assert ids(db, "--end", f"0:{two}", db.spool) == [2]
    assert "gap before a reseed" in db.refused("dump", "--end=0:F/0", db.spool)
    assert "n: 1 -> 2" in db.changecat("dump", "--diff", db.spool)
    first, *_, last = db.batches()
    for name, batch in ("old", first), ("new", last):
        db.changecat("filter", "-o", db.directory / name, batch)
    assert "there is a gap" in db.refused("dump", db.directory / "old", db.directory / "new")
    assert "oldest first" in db.refused("dump", db.directory / "new", db.directory / "old")

    assert "which ends at 1:" in db.changecat("prune", "--before", seeded["end_lsn"], db.spool)
    assert "pruned" in db.refused("dump", "--start", f"0:{two}", db.spool)
    assert_loads(db, db.spool)


def test_a_reseed_is_a_gap_for_whoever_does_not_take_its_rows(three):
    db = three
    db.capture()
    kept = db.commit("INSERT INTO b VALUES (2)")
    db.capture()
    db.source(DROP_SLOT)
    lost = db.commit("INSERT INTO b VALUES (3)")
    db.capture("--reseed")
    assert db.changecat("dump", "--format=wal2json", "--table=b", db.spool).count('"T"') == 2
    assert [line["reseed"] for line in db.changes(db.spool) if line["op"] == "gap"] == [True]
    for selector in "--op=insert", "--origin=other", "--where=id=3":
        assert "gap" in db.refused("dump", "--format=wal2json", selector, db.spool)
    assert ids(db, "--xid", kept, db.spool) == [2]
    assert "may have been lost" in db.refused("dump", "--xid", lost, db.spool)
    summary = db.lines("info", db.spool)[0]
    assert (summary["gaps"], summary["reseeds"], summary["end_epoch"]) == (0, 1, 1)


@pytest.mark.parametrize("command", ["filter", "recover"])
def test_the_hint_splits_what_one_file_cannot_hold(three, command):
    db = three
    db.capture("--table=b")
    db.source("INSERT INTO b VALUES (2)")
    db.capture()
    db.source("INSERT INTO b VALUES (3); CREATE SEQUENCE s OWNED BY b.id")
    db.capture("--change-selection")
    reseed(db)
    db.source("INSERT INTO b VALUES (4)")
    db.capture()
    parts, start = [], ()
    while True:
        parts.append(db.directory / f"part{len(parts)}")
        done = db.pg.attempt("changecat", command, "-o", parts[-1], *start, db.spool)
        if done.returncode == 0:
            break
        end, rest = re.search(r"--end (\S+) takes .* --start (\S+) ", done.stderr.decode()).groups()
        db.changecat(command, "-o", parts[-1], *start, "--end", end, db.spool)
        start = ("--start", rest)
        assert len(parts) < 5
    assert db.changes(*parts) == db.changes(db.spool)


def test_prune_folds_across_a_stale_stretch(three):
    db = three
    db.capture()
    db.source("DELETE FROM log WHERE n = 1; INSERT INTO log VALUES (4242)")
    capture_without_healing(db)
    assert stale(db, db.spool) == ["log"]
    db.changecat("prune", "--before=now", db.spool)
    assert [change["op"] for change in db.changes("--table=log", db.spool)] == ["stale"]
    assert "stale         public.log" in db.changecat("info", db.spool)
    db.changecat("dump", "--format=wal2json", db.spool)
    db.capture()
    assert stale(db, db.spool) == []
    db.changecat("prune", "--before=now", db.spool)
    assert_loads(db, db.spool)


def test_a_table_that_prune_left_out_is_stale_until_it_is_copied(three):
    db = three
    db.capture()
    db.changecat("prune", "--before=now", "--exclude-table=a", db.spool)
    assert "hush" not in db.changecat("dump", db.spool)
    db.changecat("resnapshot", "-dsource", "--table=b", db.spool)
    assert stale(db, db.spool) == ["a"] and db.changes(db.spool)[-1]["op"] == "stale"
    [listed] = db.lines("status", db.spool)[0]["healing"]["stale"]
    assert listed["table"] == "public.a" and "prune" in listed["reason"]
    db.changecat("prune", "--before=now", db.spool)
    db.changecat("resnapshot", "-dsource", "--table=a", db.spool)
    assert stale(db, db.spool) == [] and "stale" not in db.changecat("status", db.spool)
    assert_loads(db, db.spool)


@pytest.mark.parametrize("start", [(), ("--no-snapshot",)])
def test_a_newly_excluded_column_leaves_the_base(three, start):
    db = three
    db.capture(*start)
    db.source("INSERT INTO a VALUES (2, 4242, 'hush'); ALTER TABLE a RENAME secret TO private")
    db.capture()
    db.capture("--change-selection", "--exclude-column=a.private", "--exclude-table=b")
    db.changecat("prune", "--before=now", db.spool)
    printed = db.changecat("dump", db.spool)
    assert "hush" not in printed and "4242" in printed
    assert db.lines("info", db.spool)[0]["selection"] == "exclude-tables=b exclude-columns=a.private"
    db.source("ALTER TABLE a RENAME private TO open; INSERT INTO a VALUES (3, 3, 'hush')")
    assert "hush" not in db.changecat("dump", db.capture())


def test_a_compacted_stretch_with_a_later_snapshot_or_a_reseed(three):
    db = three
    db.apply("--sync-schema", db.capture())
    sealed = len(db.batches())
    db.source("INSERT INTO log VALUES (3); UPDATE a SET n = 2")
    db.source("DELETE FROM log WHERE n = 1; ALTER TABLE log ADD m int DEFAULT 5")
    db.capture()
    db.source("INSERT INTO log VALUES (4); DELETE FROM b")
    db.capture()
    db.changecat("compact", "-o", db.stream, *db.batches()[sealed:])
    db.apply("--sync-schema", db.stream)
    db.assert_equal()

    sealed = len(db.batches())
    db.source("INSERT INTO b VALUES (5)")
    db.capture()
    reseed(db, "DELETE FROM a")
    db.source("INSERT INTO b VALUES (6)")
    db.capture()
    db.changecat("compact", "--force", "-o", db.stream, *db.batches()[sealed:])
    db.apply("--sync-schema", db.stream)
    db.assert_equal()


def test_a_discarded_spool_is_whole_again_after_a_reseed(three):
    db = three
    db.capture()
    before = db.now()
    reseed(db, "DELETE FROM b")
    db.changecat("prune", "--discard", "--before", before, db.spool)
    db.changecat("verify", db.spool)
    db.changecat("prune", "--before=now", db.spool)
    assert_loads(db, db.spool)


def test_undo_passes_over_a_later_snapshot_and_refuses_a_stale_table(three):
    db = three
    db.capture()
    db.source("DELETE FROM log WHERE n = 1")
    blind = db.commit("INSERT INTO log VALUES (7)")
    start = db.now()
    db.source("UPDATE a SET n = 2")
    db.changecat("resnapshot", "-dsource", "--table=a", db.spool)
    db.source("UPDATE a SET n = 3; INSERT INTO log VALUES (8)")
    db.capture()
    assert "was stale then" in db.refused("undo", "-o", db.stream, "--xid", blind, db.spool)
    db.changecat("undo", "-o", db.stream, "--start", start, db.spool)
    db.changecat("apply", "-dsource", db.stream)
    assert db.source("SELECT n, (SELECT sum(n) FROM log) FROM a") == [(1, 9)]


def test_undo_stays_in_the_newest_epoch_and_with_each_selection(three):
    db = three
    db.capture()
    old = db.commit("UPDATE a SET n = 2")
    db.capture()
    reseed(db, "UPDATE a SET n = 3")
    assert "--diff" in db.refused("undo", "-o", db.stream, "--xid", old, db.spool)
    assert "n: 1 -> 2" in db.changecat("dump", "--diff", "--xid", old, db.spool)
    db.capture("--change-selection", "--exclude-column=a.secret")
    narrow = db.commit("ALTER TABLE a RENAME TO c; UPDATE c SET n = 4")
    db.capture()
    db.capture("--change-selection")
    wide = db.commit("DELETE FROM c")
    db.capture()
    assert "--partial" in db.refused("undo", "-o", db.stream, "--xid", narrow, db.spool)
    db.changecat("undo", "-o", db.stream, "--xid", wide, db.spool)
    db.changecat("apply", "-dsource", db.stream)
    assert db.source("TABLE c") == [(1, 4, "hush")]


@pytest.mark.parametrize("damaged_at", [30, 400])
def test_recover_marks_a_damaged_reseed_as_a_gap(three, damaged_at):
    db = three
    db.capture()
    reseed(db)
    seeded = db.batches()[-1]
    db.source("INSERT INTO b VALUES (2)")
    db.capture()
    content = bytearray(seeded.read_bytes())
    content[damaged_at] ^= 1
    seeded.write_bytes(content)
    start = re.search(r"--start (\S+) ", db.refused("recover", "-o", db.stream, db.spool))[1]
    db.changecat("recover", "-o", db.stream, "--start", start, db.spool)
    assert [change["op"] for change in db.changes(db.stream)] == ["gap", "insert"]
