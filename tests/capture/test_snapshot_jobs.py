"""Snapshots that are copied on several connections."""

import signal
import subprocess

import pytest

from tests.harness.cluster import wait_for
from tests.plugin.test_unprintable import BROKEN

ROWS = 5000


def large(name, columns="i AS id, md5(i::text) AS v"):
    """Several ranges, of few rows."""
    return f"CREATE TABLE {name} WITH (fillfactor = 10) AS SELECT {columns} FROM generate_series(1, {ROWS}) i"


def on_planning(table, body):
    """Has each query of the table, and so each of its ranges, run the body first."""
    return f"""CREATE FUNCTION planned() RETURNS int IMMUTABLE LANGUAGE plpgsql SET lock_timeout = 0
               AS $$ BEGIN {body}; RETURN 1; END $$; CREATE STATISTICS planning ON (id + planned()) FROM {table}"""


def capture(db, *options):
    return db.said(*db.capture_command("--endpos=now", "--jobs=2", *options))


def assert_replays(db):
    db.changecat("verify", db.spool)
    db.apply("--sync-schema", db.spool)
    db.assert_equal()


class Gate:
    """A capture that has its tables locked, and whose two helpers wait in the first table."""

    HELPERS = "FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"

    def __init__(self, db, setup="SELECT"):
        self.db = db
        db.source(f"{large('gate')}; {on_planning('gate', 'PERFORM pg_advisory_xact_lock_shared(1)')}; {setup}")
        self.keeper = db.pg.connect("source")
        self.keeper.cursor().execute("SELECT pg_advisory_lock(1)")
        self.process = db.pg.spawn("changecat", *db.capture_command("-Enow", "-j2"), stderr=subprocess.PIPE)
        wait_for(lambda: len(db.source(f"SELECT {self.HELPERS}")) == 2)

    def finish(self):
        self.keeper.close()
        said = self.process.communicate(timeout=30)[1].decode()
        assert self.process.returncode == 0, said
        return said


def test_the_file_reads_as_that_of_one_job(db):
    db.source(
        f"""{large('binary_form')}; {large('text_form', "i AS id, point(i, 1) AS p, chr(9) AS v")};
            {large('query_form', "i AS id, point(i, 1) AS p, i::float8 / 3 AS f")}; {large('no_columns', '')};
            CREATE TABLE child () INHERITS (binary_form); INSERT INTO child VALUES (0, 'child');
            CREATE TABLE "empty\n""one" (id int); CREATE TABLE middling AS SELECT generate_series(1, 5000) AS id;
            CREATE TABLE parts (id int, twice int GENERATED ALWAYS AS (id * 2) STORED) PARTITION BY LIST (id);
            CREATE TABLE part PARTITION OF parts DEFAULT; INSERT INTO parts VALUES (1);
            CREATE TABLE huge (v text); ALTER TABLE huge ALTER v SET STORAGE EXTERNAL;
            INSERT INTO huge VALUES ('before'), (repeat('x', 5000000)), ('after')"""
    )
    one = db.directory / "one"
    db.changecat("capture", "-dsource", "-Sone", "--create-slot", "-D", one, "-Enow")
    assert "jobs" not in capture(db)
    db.changecat("verify", db.spool)
    ours, theirs = ([{**c, "lsn": None} for c in db.changes(spool)] for spool in (db.spool, one))
    assert ours == theirs
    assert db.lines("info", db.spool)[0]["tables"] == db.lines("info", one)[0]["tables"]
    assert len(db.lines("info", "--frames", db.spool)) > len(db.lines("info", "--frames", one)) + 8


def test_many_jobs_share_the_memory_for_their_blocks(db):
    for name in "tu":
        db.source(f"CREATE TABLE {name} AS SELECT repeat(md5(i::text), 500) AS v FROM generate_series(1, 500) i")
    capture(db, "--jobs=32")
    assert len(db.lines("info", "--frames", db.spool)) > 16
    assert_replays(db)


def test_what_is_written_meanwhile_comes_once(db):
    gate = Gate(db, f"{large('t')}; ALTER TABLE t ADD PRIMARY KEY (id); CREATE TABLE small AS SELECT 1 AS n")
    db.source("UPDATE t SET id = -id WHERE id % 2 = 0; DELETE FROM t WHERE id % 7 = 0; INSERT INTO small VALUES (2)")
    db.source("INSERT INTO t SELECT i, 'new' FROM generate_series(10001, 11000) i")
    gate.finish()
    db.capture()
    assert_replays(db)


@pytest.mark.parametrize("first", ["SELECT", "REINDEX INDEX t_pkey"])
def test_ddl_that_waits_for_the_snapshot_does_not_stop_it(db, first):
    gate = Gate(db, f"{large('t')}; ALTER TABLE t ADD PRIMARY KEY (id); {large('u')}")
    ddl = db.pg.spawn("psql", "-Xq", "source", "-c", f"{first}; ALTER TABLE u ADD n int", stdout=subprocess.DEVNULL)
    wait_for(lambda: db.source("SELECT FROM pg_locks WHERE relation = 'u'::regclass AND NOT granted"))
    gate.finish()
    assert ddl.wait(timeout=30) == 0
    db.capture()
    assert_replays(db)


def test_a_name_that_has_come_to_mean_another_table(db):
    gate = Gate(db, f"CREATE SCHEMA a; CREATE SCHEMA b; {large('a.t')}; CREATE TABLE b.t AS SELECT 0 AS id, 'b' AS v")
    db.source("ALTER SCHEMA a RENAME TO c; ALTER SCHEMA b RENAME TO a; ALTER SCHEMA c RENAME TO b")
    assert "starts again" in gate.finish()
    assert_replays(db)


def test_the_leader_takes_over_in_the_midst_of_a_table(db):
    second = (
        "IF current_setting('my.seen', true) = 't' THEN RAISE 'no'; END IF; PERFORM set_config('my.seen', 't', false)"
    )
    db.source(f"{large('t')}; {on_planning('t', second)}; {large('u')}")
    assert f"copied {2 * ROWS} rows" in capture(db)
    assert_replays(db)


def test_helpers_that_are_ended_leave_their_work_to_the_leader(db):
    gate = Gate(db, large("t"))
    db.source(f"SELECT pg_terminate_backend(pid) {Gate.HELPERS}")
    assert "goes on with 1 of 2 jobs" in gate.finish()
    assert_replays(db)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_snapshot_that_is_ended_begins_again(db, how):
    gate = Gate(db)
    gate.process.send_signal(how)
    gate.process.communicate(timeout=30)
    assert gate.process.returncode == (0 if how == signal.SIGTERM else -how)
    gate.keeper.close()
    wait_for(lambda: not db.source("SELECT FROM pg_replication_slots"))
    capture(db)
    assert_replays(db)


@pytest.mark.parametrize("limit", [1, 3])
def test_a_source_that_refuses_connections(db, limit):
    db.source(f"{large('t')}; {large('u')}; {large('v')}; {large('w')}")
    db.source(f"CREATE ROLE few LOGIN REPLICATION CONNECTION LIMIT {limit} IN ROLE pg_read_all_data")
    said = db.said("capture", "-d", "dbname=source user=few", "-Ss", "--create-slot", "-D", db.spool, "-Enow", "-j4")
    assert "goes on with 1 of 4 jobs" in said and "too many connections" in said
    assert_replays(db)


def test_code_that_is_not_trusted_is_not_run(db):
    db.source(
        f"""CREATE ROLE stranger; GRANT CREATE ON SCHEMA public TO stranger; SET ROLE stranger; {large('t')};
            CREATE FUNCTION f() RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN RETURN 1; END $$;
            CREATE INDEX ON t ((id + f())); RESET ROLE; ALTER DATABASE source SET track_functions = 'all'"""
    )
    assert "table public.t is copied whole" in capture(db)
    wait_for(lambda: not db.source("SELECT FROM pg_stat_activity WHERE application_name = 'changecat'"))
    assert not db.source("SELECT FROM pg_stat_user_functions")
    assert "whole" not in db.said("resnapshot", "-dsource", "-tt", "-j2", "--trust=stranger", db.spool)
    assert_replays(db)


def test_code_that_comes_during_the_snapshot_is_not_run(db):
    gate = Gate(
        db,
        f"""CREATE ROLE stranger; GRANT CREATE ON SCHEMA public TO stranger; SET ROLE stranger; {large('t')};
            CREATE FUNCTION f() RETURNS int IMMUTABLE LANGUAGE plpgsql
            AS $$ BEGIN PERFORM pg_sleep(60) WHERE current_user <> 'stranger'; RETURN 1; END $$; RESET ROLE""",
    )
    db.source("SET ROLE stranger; CREATE INDEX ON t ((id + f())); RESET ROLE")
    assert f"copied {2 * ROWS} rows" in gate.finish()


def test_healing_gives_up_one_table_and_goes_on(db):
    db.source(f"{BROKEN}; ALTER TABLE t SET (fillfactor = 10); {large('log')}")
    db.source("INSERT INTO t SELECT generate_series(1, 10000)")
    db.capture()
    db.source("INSERT INTO t VALUES (0, '1'); DELETE FROM log WHERE id = 1")
    assert "table public.t stays stale" in capture(db)
    db.changecat("verify", db.spool)
    changes = db.changes(db.batches()[-1])
    assert [change["table"] for change in changes if change["op"] == "stale"] == ["t"]
    assert sum(change["op"] == "row" and change["table"] == "log" for change in changes) == ROWS - 1


def test_a_reseed(db):
    db.source(f"{large('t')}; {large('u')}")
    db.capture()
    db.apply("--sync-schema", db.spool)
    db.source("SELECT pg_drop_replication_slot('s'); DELETE FROM t WHERE id % 3 = 0; ALTER TABLE u ADD n int")
    capture(db, "--reseed")
    assert len(db.lines("info", "--frames", db.batches()[-1])) > 8
    assert_replays(db)


def test_too_many_jobs(db):
    assert "from 1 to 32" in db.refused(*db.capture_command("--jobs=33"), status=2)
    assert "from 1" in db.refused("resnapshot", "--jobs=0", db.spool, status=2)
