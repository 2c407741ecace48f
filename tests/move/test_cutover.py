"""Cutover: when it is safe, when it is not, and its options."""

import psycopg2
import pytest

from tests.harness.cluster import wait_for
from tests.move.moving import clone_command, cutover_command, follow

TABLE = "CREATE TABLE t (id serial PRIMARY KEY, v text); CREATE SEQUENCE ticket; INSERT INTO t (v) VALUES ('first')"


@pytest.fixture
def follower(db):
    db.source(TABLE)
    return follow(db)


def assert_refused(db, cause, *options):
    done = db.pg.attempt("changecat", *cutover_command(db, *options))
    assert done.returncode == 1 and b"NOT safe" in done.stdout and cause in (done.stdout + done.stderr).decode(), done


def test_it_takes_everything_and_ends_the_follower(db, follower):
    db.source("SET synchronous_commit = off; INSERT INTO t (v) VALUES ('last'); SELECT setval('ticket', 41)")
    settings = db.source("TABLE pg_db_role_setting")
    assert "It is safe" in db.changecat(*cutover_command(db))
    assert follower.wait(timeout=5) == 0
    db.assert_equal()
    assert db.target("SELECT nextval('ticket'), nextval('t_id_seq')") == [(42, 3)]
    assert db.source("TABLE pg_db_role_setting") == settings and db.source("TABLE pg_replication_slots")


def test_with_no_follower_it_catches_up_itself(db):
    db.source(f"{TABLE}; CREATE TABLE keyless AS SELECT 1 AS v")
    db.changecat(*clone_command(db))
    db.source("UPDATE t SET v = 'later'; UPDATE keyless SET v = 2")
    db.changecat(*cutover_command(db, "--drop-slot"))
    db.assert_equal()
    assert not db.source("TABLE pg_replication_slots")


def test_a_selection(db):
    db.source(f"{TABLE}; CREATE TABLE left_out (id serial); INSERT INTO left_out DEFAULT VALUES")
    db.changecat(*clone_command(db, "--exclude-table=left_out"))
    db.source("INSERT INTO t (v) VALUES ('last')")
    db.changecat(*cutover_command(db))
    assert db.target("SELECT nextval('t_id_seq'), to_regclass('left_out')") == [(3, None)]


def test_it_waits_for_a_stale_table(db, follower):
    db.source("CREATE TABLE keyless AS SELECT 1 AS v")
    db.source("UPDATE keyless SET v = 2")
    db.changecat(*cutover_command(db))
    db.assert_equal()


@pytest.mark.parametrize("statement", ["INSERT INTO t (v) VALUES ('more')", "SELECT nextval('ticket')"])
def test_it_fails_while_the_source_is_written(db, follower, statement):
    script = db.directory / "write.sql"
    script.write_text(statement)
    writer = db.pg.spawn("pgbench", "-n", "-R200", "-T60", "-f", script, "source")
    wait_for(lambda: db.source("SELECT FROM t_id_seq a, ticket b WHERE a.last_value + b.last_value > 3"))
    assert_refused(db, "still being written")
    assert follower.poll() is None

    said = db.said(*cutover_command(db, "--read-only"))
    assert writer.wait() != 0
    db.assert_equal()
    with pytest.raises(psycopg2.errors.ReadOnlySqlTransaction):
        db.source(statement)
    db.pg.script("source", said.splitlines()[-1])
    db.source(statement)


@pytest.mark.parametrize("ending", ["", "; PREPARE TRANSACTION 'late'"])
def test_it_fails_on_an_open_transaction(db, follower, ending):
    with db.pg.connect("source").cursor() as other:
        other.execute("BEGIN; UPDATE t SET v = 'open'" + ending)
        assert_refused(db, "is prepared" if ending else "has a transaction open")
        other.execute("COMMIT PREPARED 'late'" if ending else "COMMIT")
    db.changecat(*cutover_command(db))
    db.assert_equal()


def test_it_fails_on_a_difference_until_that_is_mended(db, follower):
    db.target("UPDATE t SET v = 'drifted'")
    assert_refused(db, "changecat resnapshot", "--drop-slot")
    db.changecat("resnapshot", "-dsource", "--table=t", db.spool)
    db.changecat(*cutover_command(db))
    db.assert_equal()


def test_the_way_back(db, follower):
    back = db.directory / "back"
    said = db.said(*cutover_command(db, "--read-only", "--drop-slot", "--way-back", back)).splitlines()
    db.target("INSERT INTO t (v) VALUES ('on the new side'); ALTER TABLE t ADD extra int DEFAULT 5")
    for line in said:
        if str(back) in line:
            db.pg.spawn("sh", "-c", f"exec env {line}")
    wait_for(lambda: db.pg.contents("source") == db.pg.contents("target"), pause=0.1)
    db.source("BEGIN READ WRITE; ALTER DATABASE source RESET ALL; COMMIT")
