"""Clone and cutover as they are run in practice: twice, out of order, with wrong arguments, and through restarts."""

import os
import subprocess

from tests.harness.cluster import Cluster, wait_for
from tests.move.moving import clone_command, cutover_command, follow
from tests.move.test_cutover import TABLE, assert_refused


def clone(db, *options, schema=TABLE):
    db.source(schema)
    return db.said(*clone_command(db, *options))


def test_after_a_cutover_nothing_writes_to_the_target(db):
    clone(db)
    db.changecat(*cutover_command(db))
    db.target("UPDATE t SET v = 'on the new side'")
    db.source("UPDATE t SET v = 'a stray job'")
    assert "has been cut over" in db.refused(*clone_command(db))
    done = db.pg.attempt("changecat", *cutover_command(db))
    said = (done.stdout + done.stderr).decode()
    assert done.returncode == 1 and "has been cut over" in said
    assert "resnapshot" not in said and "must stay" not in said
    assert db.target("SELECT v FROM t") == [("on the new side",)]


def test_a_cutover_is_repeated_or_taken_back(db):
    clone(db)
    db.changecat(*cutover_command(db))
    db.source("UPDATE t SET v = 'after a rehearsal'")
    (db.spool / "cutover").unlink()
    for options in ([], ["--drop-slot"], ["--drop-slot"]):
        assert "It is safe" in db.changecat(*cutover_command(db, *options))
    db.assert_equal()
    assert not db.source("TABLE pg_replication_slots")


def test_wrong_sides_are_refused_at_once(db):
    db.source(TABLE)
    follower = follow(db)
    for command in ("cutover", "compare"):
        assert "swapped" in db.refused(command, "-dtarget", "--target=source", db.spool)
        assert "into another database" in db.refused(command, "-dsource", "--target=postgres", db.spool)
    assert follower.poll() is None


def test_no_owner_is_remembered(db):
    said = clone(db, "--no-owner", "--trust=pg_monitor", schema=f"{TABLE}; ALTER TABLE t OWNER TO pg_monitor")
    assert "--target target --trust pg_monitor" in said
    db.source("CREATE TABLE u (); ALTER TABLE u OWNER TO pg_monitor")
    db.changecat(*clone_command(db))
    assert "--no-owner" in db.said(*cutover_command(db, "--way-back", db.directory / "back"))
    assert not db.target("SELECT FROM pg_tables WHERE tableowner = 'pg_monitor'")


def test_the_verdict_names_what_is_not_carried(db):
    view = "CREATE MATERIALIZED VIEW m AS TABLE t; CREATE UNIQUE INDEX ON m (id)"
    clone(db, schema=f"{TABLE}; {view}; CREATE UNLOGGED TABLE u (); SELECT lo_create(0)")
    verdict = db.changecat(*cutover_command(db, "-q"))
    assert "not carried: large objects, rows of unlogged tables, concurrent refreshes." in verdict


def test_a_sequence_that_has_cycled_is_set_back(db):
    clone(db, schema="CREATE SEQUENCE s MAXVALUE 5 CYCLE; SELECT setval('s', 5)")
    db.source("SELECT nextval('s'), nextval('s')")
    db.changecat(*cutover_command(db))
    assert db.target("SELECT nextval('s')") == [(3,)]


def test_a_writer_with_our_connection_string_is_seen(db):
    db.source(TABLE)
    db.changecat(*clone_command(db))
    with db.pg.session("source") as other:
        other("SET application_name = shop")
        other("BEGIN; UPDATE t SET v = 'open'")
        sides = ("-d", "dbname=source application_name=shop", "--target=target")
        assert "has a transaction open" in db.refused("cutover", *sides, db.spool)


def test_going_back_keeps_excluded_columns_and_needs_a_writable_side(db):
    back = db.directory / "back"
    clone(db, "--exclude-column=t.v", schema=f"{TABLE}; ALTER TABLE t ADD n int")
    db.changecat(*cutover_command(db, "--read-only", "--drop-slot", "--way-back", back))
    assert "default_transaction_read_only" not in db.said(*cutover_command(db))
    db.target("UPDATE t SET n = 1; ALTER TABLE t ADD extra int")
    said = db.refused("cutover", "-dtarget", "--target=source", back)
    assert "the target is read-only" in said
    db.pg.script("source", said.splitlines()[-1])
    db.changecat("capture", "-dtarget", "-D", back, "--endpos=now")
    db.changecat("apply", "-dsource", "--sync-schema=all", back)
    assert db.source("TABLE t") == [(1, "first", 1, None)]


def test_going_back_before_anything_is_written(db):
    back = db.directory / "back"
    clone(db)
    db.changecat(*cutover_command(db, "--drop-slot", "--way-back", back))
    db.changecat("capture", "-dtarget", "-D", back, "--endpos=now")
    db.changecat("apply", "-dsource", "--sync-schema=all", back)
    assert "It is safe" in db.changecat("cutover", "-dtarget", "--target=source", "--drop-slot", back)


def test_a_way_back_is_checked_first(db):
    back = db.directory / "back"
    clone(db)
    assert_refused(db, "could not create", "--read-only", "--way-back", back / "deep")
    db.changecat(*cutover_command(db, "--way-back", back))
    (db.spool / "cutover").unlink()
    db.source("UPDATE t SET v = 'after a rehearsal'")
    assert_refused(db, "began before this cutover", "--way-back", back)


def test_a_follower_outlasts_a_crash_just_after_the_load(db):
    """With no other server at hand, the target is one of the same version."""
    db.source(
        """CREATE TABLE p (id int GENERATED ALWAYS AS IDENTITY) PARTITION BY LIST (id);
           CREATE TABLE p0 PARTITION OF p DEFAULT; INSERT INTO p DEFAULT VALUES"""
    )
    with Cluster(os.environ.get("OTHER_PG_BINDIR")) as new:
        sides = ("-dsource", "--target", new.address("postgres"))
        follower = db.pg.spawn("changecat", "clone", *sides, "-D", db.spool, "--follow", stderr=subprocess.PIPE)
        assert any(b"following" in line for line in follower.stderr)
        new.crash()
        db.source("INSERT INTO p DEFAULT VALUES")
        wait_for(lambda: follower.poll() is not None or new.value("postgres", "SELECT count(*) FROM p") == 2)
        assert follower.poll() is None and "It is safe" in db.changecat("cutover", *sides, db.spool)
