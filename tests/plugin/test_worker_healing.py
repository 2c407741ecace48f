"""The worker's later snapshots, other selections and reseeds."""

from concurrent.futures import ThreadPoolExecutor

import psycopg2
import pytest

from tests.harness.cluster import wait_for
from tests.plugin.test_unprintable import BROKEN
from tests.plugin.test_worker import ask

SETUP = """CREATE EXTENSION pgrepack_fmt; ALTER DATABASE source SET search_path = public, pgrepack_fmt;
           CREATE TABLE a (id int PRIMARY KEY, secret text); CREATE TABLE b (id int PRIMARY KEY);
           CREATE TABLE log (n int);
           INSERT INTO a VALUES (1, 'first'); INSERT INTO b VALUES (1); INSERT INTO log VALUES (1), (2), (3)"""


@pytest.fixture
def three(db):
    db.source(SETUP)
    return db


def start(db, arguments=""):
    return db.source(f"SELECT spool_start('w'{arguments})")[0][0]


def copied(db):
    """The tables and numbers of rows of each later snapshot."""
    return [
        tables
        for (tables,) in db.source(
            """WITH c AS (SELECT * FROM read_spool('w')), n AS (
                   SELECT epoch, lsn, table_name, count(*) - 1 AS count FROM c WHERE op IN ('replace', 'row')
                   AND (epoch, lsn) IN (SELECT epoch, lsn FROM c WHERE 'resnapshot' = ANY (flags)) GROUP BY 1, 2, 3)
               SELECT jsonb_object_agg(table_name, count) FROM n GROUP BY epoch, lsn ORDER BY epoch, lsn"""
        )
    ]


def view(db, column):
    return db.source(f"SELECT {column} FROM spools")[0][0]


def test_it_heals_by_itself_and_at_a_cut_and_a_stop(three):
    directory = start(three)
    three.source("DELETE FROM log WHERE n = 1")
    wait_for(lambda: view(three, "state") == "streaming" and copied(three))
    for n, call in (2, "spool_cut"), (3, "spool_stop"):
        three.source(f"DELETE FROM log WHERE n = {n}")
        three.source(f"SELECT {call}('w')")
    assert copied(three) == [{"log": 2}, {"log": 1}, {"log": 0}] and view(three, "stale") is None
    assert three.source("SELECT slot_name FROM pg_replication_slots") == [("w",)]
    three.changecat("verify", directory)


def test_requests_to_a_running_and_a_stopped_worker(three):
    directory = start(three, ", '{a,log}', snapshot => false")
    three.source("DELETE FROM log WHERE n = 1")
    three.source("SELECT spool_cut('w')")
    assert "replica identity" in view(three, "stale")["public.log"]
    assert "spool_resnapshot" in view(three, "healing_problem")
    three.source("SELECT spool_resnapshot('w')")
    three.source("SELECT spool_resnapshot('w')")
    three.changecat("resnapshot", "--table=a", directory)
    with pytest.raises(psycopg2.Error, match="(?s)matches.*change_selection"):
        three.source("SELECT spool_resnapshot('w', '{b}')")
    with pytest.raises(psycopg2.Error, match="performed writes"):
        three.source("INSERT INTO b VALUES (2); SELECT spool_resnapshot('w', '{a}')")
    three.source("SELECT spool_stop('w')")
    three.source("INSERT INTO a VALUES (2)")
    three.source("SELECT spool_resnapshot('w', '{a}')")
    assert copied(three) == [{"log": 2}, {"a": 1}, {"a": 2}]
    assert three.source("SELECT state, stale, healing_problem FROM spools") == [("stopped", None, None)]


def test_an_open_transaction_delays_only_the_snapshot(three):
    start(three)
    three.source("SELECT spool_cut('w')")
    other = three.pg.connect("source").cursor()
    other.execute("BEGIN; INSERT INTO b VALUES (2)")
    three.source("DELETE FROM log WHERE n = 1")
    with pytest.raises(psycopg2.errors.QueryCanceled):
        three.source("SET statement_timeout = '200ms'; SELECT spool_resnapshot('w', '{a}')")
    wait_for(lambda: "open transaction" in (view(three, "healing_problem") or ""))
    ask(other, "SELECT spool_cut('w')")
    assert "performed writes" in other.connection.notices[0]
    assert not copied(three)


def test_vacuum_leaves_what_the_snapshot_sees(three):
    first, second, deleter, locker = (three.pg.connect("source").cursor() for _ in range(4))

    def await_waiting_for(cursor):
        pid = cursor.connection.get_backend_pid()
        wait_for(lambda: three.source(f"SELECT FROM pg_locks WHERE {pid} = ANY (pg_blocking_pids(pid))"))

    start(three)
    three.source("SELECT spool_cut('w')")
    with ThreadPoolExecutor() as pool:
        # The slot waits for the first writer and then the second, so the lock holds up only the decoding of b's DDL.
        first.execute("BEGIN; ALTER TABLE b ADD CHECK (id > 0)")
        request = pool.submit(three.source, "SELECT spool_resnapshot('w', '{log}')")
        await_waiting_for(first)
        second.execute("BEGIN; SELECT txid_current()")
        first.execute("COMMIT")
        await_waiting_for(second)
        deleter.execute("BEGIN; DELETE FROM log")
        locker.execute("BEGIN; LOCK b")
        second.execute("COMMIT")
        await_waiting_for(locker)
        deleter.execute("COMMIT")
        three.source("VACUUM (TRUNCATE off) log")
        locker.execute("COMMIT")
        request.result()
    assert copied(three)[0] == {"log": 3}


def test_a_first_snapshot_that_fails_says_how_to_go_on(three):
    three.source(BROKEN + "; INSERT INTO t VALUES (1, '1')")
    with pytest.raises(psycopg2.Error, match="(?s)column v.*exclude_columns"):
        three.source("SELECT spool_start('w'); SELECT spool_cut('w')")
    start(three, ", exclude_columns => '{t.v}', change_selection => true")
    three.source("SELECT spool_cut('w')")
    assert three.source("SELECT new FROM read_spool('w') WHERE op = 'row' AND table_name = 't'") == [({"id": 1},)]


def test_a_table_that_cannot_be_copied_stays_stale_alone(three):
    three.source(BROKEN)
    directory = start(three)
    three.source("INSERT INTO t VALUES (1, '1'); DELETE FROM log WHERE n = 1")
    session = three.pg.connect("source")
    ask(session.cursor(), "SELECT spool_cut('w')")
    assert list(view(three, "stale")) == ["public.t"] and "column v" in session.notices[0]
    assert "exclude_columns" in view(three, "healing_problem")
    start(three, ", exclude_columns => '{t.v}', change_selection => true")
    assert view(three, "stale") is None and copied(three)[-1] == {"t": 1}
    three.changecat("status", directory)


def test_changing_the_selection(three):
    for entry, words in ("a.x", "matches no column"), ("x.secret", "matches no table"):
        with pytest.raises(psycopg2.Error, match=words):
            start(three, f", exclude_columns => '{{{entry}}}'")
    directory = start(three, ", '{a,log}'")
    wanted = ", exclude_tables => '{log}', exclude_columns => '{a.secret}', origins => '{none}'"
    with pytest.raises(psycopg2.Error, match="change_selection => true"):
        start(three, wanted)
    start(three, wanted + ", change_selection => true")
    assert copied(three) == [{"b": 1}] and view(three, "tables") is None
    assert view(three, "selection") == "exclude-tables=log exclude-columns=a.secret origins=none"
    three.source("ALTER TABLE a RENAME secret TO private; INSERT INTO log VALUES (4242)")
    three.source("SELECT spool_stop('w')")
    three.source("INSERT INTO a VALUES (2, 'hush')")
    start(three, wanted)
    three.source("SELECT spool_resnapshot('w', '{a}')")
    printed = three.changecat("dump", directory)
    assert "hush" not in printed and "4242" not in printed
    start(three, ", change_selection => true")
    assert copied(three)[-1] == {"a": 2, "b": 1, "log": 4} and "hush" in three.changecat("dump", directory)


def test_a_temporary_spool_keeps_its_locks(three):
    session = three.pg.connect("source").cursor()
    ask(session, "SELECT spool_start('w', '{log}', temporary => true)")
    three.source("DELETE FROM log WHERE n = 1")
    ask(session, "SELECT spool_cut('w')")
    with pytest.raises(psycopg2.Error, match="matches"):
        ask(session, "SELECT spool_resnapshot('w', '{a}')")
    with pytest.raises(psycopg2.errors.LockNotAvailable):
        three.source("SET lock_timeout = '20ms'; TRUNCATE log")
    assert copied(three) == [{"log": 2}]
    ask(session, "SELECT spool_drop('w')")


def test_reseeds(three):
    directory = start(three)
    three.source("SELECT spool_stop('w')")
    start(three, ", reseed => true")
    three.source("SELECT spool_stop('w'); SELECT pg_drop_replication_slot('w'); DELETE FROM b")
    with pytest.raises(psycopg2.Error, match="reseed => true"):
        start(three)
    start(three, ", reseed => true")
    three.source("SELECT spool_stop('w'); INSERT INTO b VALUES (2)")
    three.source("SELECT pg_replication_slot_advance('w', pg_current_wal_lsn())")
    with pytest.raises(psycopg2.Error, match="(?s)is ahead.*pg_drop_replication_slot"):
        start(three, ", reseed => true")
    three.source("SELECT pg_drop_replication_slot('w')")
    start(three, ", reseed => true")

    three.source("SELECT spool_drop('w')")
    three.pg.rows("postgres", "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = 'source'")
    three.pg.rows("postgres", "ALTER DATABASE source RENAME TO former")
    three.pg.rows("postgres", "CREATE DATABASE source TEMPLATE former")
    three.source("ALTER DATABASE source SET search_path = public, pgrepack_fmt")
    with pytest.raises(psycopg2.Error, match="(?s)another database.*reseed => true"):
        start(three)
    start(three, ", reseed => true")
    three.source("INSERT INTO b VALUES (3)")
    three.source("SELECT spool_cut('w')")
    assert [tables["b"] for tables in copied(three)] == [0, 1, 1] and view(three, "epoch") == 3
    assert three.source("SELECT epoch FROM read_spool('w') WHERE op = 'gap'") == [(1,), (2,), (3,)]
    assert three.changes(directory)[-1]["new"] == {"id": 3}


def test_an_update_of_the_extension_keeps_grants(db):
    db.source(
        """CREATE EXTENSION pgrepack_fmt VERSION '0.1.0'; CREATE ROLE keeper;
           GRANT EXECUTE ON FUNCTION pgrepack_fmt.spool_start TO keeper"""
    )
    db.source("SELECT pgrepack_fmt.spool_start('w')")
    assert db.source("SELECT name FROM pgrepack_fmt.spools") == [("w",)]
    db.source("ALTER EXTENSION pgrepack_fmt UPDATE")
    assert (
        db.source(
            """SELECT proname FROM pg_proc WHERE pronamespace = 'pgrepack_fmt'::regnamespace
           AND has_function_privilege('keeper', oid, 'EXECUTE')"""
        )
        == [("spool_start",)]
    )
    assert b"TO keeper" in db.pg.run("pg_dump", "-s", "source")
