"""Catching up through the SQL functions."""

import signal
import subprocess
import time

import psycopg2
import pytest

from tests.conftest import stop
from tests.harness.cluster import wait_for

CATCHES_UP = "catching up from slot"
STREAMS = "streaming from slot"
FILL = "INSERT INTO t (v) SELECT md5(i::text) FROM generate_series(1, 3000) i"


def fall_behind(db, segments=2):
    for _ in range(segments):
        db.source("INSERT INTO t (v) VALUES ('between')")
        db.source("SELECT pg_switch_wal()")


@pytest.fixture
def behind(db):
    db.source("CREATE TABLE t (id serial PRIMARY KEY, v text, \"sécret's\" text DEFAULT 'hidden')")
    db.capture('--exclude-column=t."sécret\'s"')
    db.source(FILL)
    fall_behind(db)
    return db


def catch_up(db, *options):
    return db.said(*db.capture_command(*(options or ["--endpos=now"])))


def assert_has_all(db):
    db.changecat("verify", db.spool)
    assert "hidden" not in db.changecat("dump", db.spool)
    db.apply("--sync-schema", db.spool)
    assert db.target("SELECT id, v FROM t ORDER BY 1") == db.source("SELECT id, v FROM t ORDER BY 1")
    confirmed = db.source("SELECT confirmed_flush_lsn::text FROM pg_replication_slots WHERE slot_name = 's'")
    assert confirmed == [(db.lines("status", db.spool)[0]["complete_lsn"],)]


def test_it_reaches_the_present_with_no_stream(behind):
    behind.source("SET synchronous_commit = off; INSERT INTO t (v) VALUES ('not flushed')")
    said = catch_up(behind)
    assert CATCHES_UP in said and STREAMS not in said
    assert_has_all(behind)


def test_from_pgoutput(pairs):
    db = pairs("LATIN1")
    db.source("CREATE TABLE t (id serial PRIMARY KEY, v text); CREATE TABLE u (id int PRIMARY KEY)")
    db.capture("--plugin=pgoutput")
    db.source(f"{FILL}; INSERT INTO t (v) VALUES ('é'); INSERT INTO u VALUES (1); ALTER TABLE u ADD late int DEFAULT 7")
    fall_behind(db)
    assert CATCHES_UP in catch_up(db)
    db.apply("--sync-schema", db.spool)
    db.assert_equal()


def test_a_new_spool_on_a_slot_that_is_behind(db):
    db.both("CREATE TABLE t (id serial PRIMARY KEY, v text)")
    db.create_slot()
    fall_behind(db)
    said = db.said("capture", "-dsource", "-Ss", "-Enow", "-D", db.spool)
    assert CATCHES_UP in said and STREAMS not in said
    assert_has_all(db)


def test_large_values(db):
    db.source("CREATE TABLE t (id serial PRIMARY KEY, v bytea)")
    db.capture()
    for _ in range(8):
        db.source("INSERT INTO t (v) SELECT string_agg(sha256(int4send(i)), '') FROM generate_series(1, 40000) i")
    assert CATCHES_UP in catch_up(db)
    db.apply("--sync-schema", db.spool)
    db.assert_equal()


@pytest.mark.parametrize("short_by", [0, 1])
def test_an_end_at_a_commit_or_inside_its_record(behind, short_by):
    behind.source("SELECT pg_copy_logical_replication_slot('s', 'probe', false, 'test_decoding')")
    behind.source("INSERT INTO t (v) VALUES ('last')")
    [(end,)] = behind.source(f"SELECT max(lsn) - {short_by} FROM pg_logical_slot_get_changes('probe', NULL, NULL)")
    behind.source("INSERT INTO t (v) VALUES ('beyond')")
    assert CATCHES_UP in catch_up(behind, f"--endpos={end}")
    dump = behind.changecat("dump", behind.spool)
    assert ("last" in dump, "beyond" in dump) == (not short_by, False)
    catch_up(behind)
    assert_has_all(behind)


def test_a_stream_goes_on_with_a_transaction_that_was_open(behind):
    with behind.pg.connect("source").cursor() as other:
        other.execute("BEGIN; ALTER TABLE t ADD late int; INSERT INTO t (v) VALUES ('open')")
        capture = behind.start_capture()
        other.execute("COMMIT")
    wait_for(lambda: "open" in behind.changecat("dump", behind.spool))
    stop(capture)
    assert_has_all(behind)


def test_it_connects_again_when_its_first_step_is_cut_off(behind):
    behind.source("CREATE INDEX ON t (v); INSERT INTO t (v) VALUES ('last')")
    with behind.pg.connect("source").cursor() as other:
        other.execute("BEGIN; LOCK TABLE t")
        capture = behind.pg.spawn("changecat", *behind.capture_command("--endpos=now"))
        wait_for(
            lambda: behind.source("SELECT FROM pg_stat_activity WHERE query ~ '^COPY' AND wait_event = 'relation'")
        )
        behind.source("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'changecat'")
        other.execute("COMMIT")
    assert capture.wait() == 0
    assert_has_all(behind)


def test_a_stream_that_falls_behind_gives_way(db):
    db.source("CREATE TABLE t (id serial PRIMARY KEY, v text)")
    with (db.directory / "said").open("w") as said:
        capture = db.start_capture(stderr=said)
    capture.send_signal(signal.SIGSTOP)
    db.pg.script("source", "INSERT INTO t (v) SELECT repeat(md5(i::text), 50) FROM generate_series(1, 50) i;" * 20)
    fall_behind(db, 6)
    time.sleep(2)
    capture.send_signal(signal.SIGCONT)
    wait_for(lambda: db.changecat("dump", db.spool).count("between") == 6)
    stop(capture)
    assert CATCHES_UP in (db.directory / "said").read_text()
    assert_has_all(db)


def test_the_slot_lets_go_of_what_was_read(behind):
    for table in ("a", "b"):
        behind.source(f"CREATE TABLE {table} AS SELECT 1")
        behind.source("CHECKPOINT")
        fall_behind(behind)
    [(last_checkpoint,)] = behind.source("SELECT redo_lsn FROM pg_control_checkpoint()")
    [(xmin,)] = behind.source("SELECT catalog_xmin FROM pg_replication_slots")
    with behind.pg.connect("source").cursor() as other:
        other.execute("BEGIN; ALTER TABLE t ADD late int; INSERT INTO t (v) VALUES ('open')")
        behind.source("CHECKPOINT")
        assert CATCHES_UP in catch_up(behind)
        moved = f"restart_lsn >= '{last_checkpoint}', catalog_xmin::text::int8 > {xmin}"
        assert behind.source(f"SELECT {moved} FROM pg_replication_slots") == [(True, True)]
        other.execute("COMMIT")
    catch_up(behind)
    assert_has_all(behind)


def test_it_streams_where_the_function_is_refused(behind):
    role, function = "streamer", "pg_logical_slot_peek_binary_changes"
    behind.source(f"CREATE ROLE {role} LOGIN REPLICATION; REVOKE ALL ON FUNCTION {function} FROM public")
    behind.source(f"GRANT SELECT ON ALL SEQUENCES IN SCHEMA public TO {role}")
    assert STREAMS in catch_up(behind, "--endpos=now", f"-ddbname=source user={role}")
    assert_has_all(behind)


@pytest.mark.parametrize("has_long_transaction", [False, True])
def test_several_steps(own_pair, has_long_transaction):
    db = own_pair()
    db.source("CREATE TABLE t (id serial PRIMARY KEY, v text)")
    db.capture()
    with db.pg.connect("source").cursor() as other:
        other.execute("BEGIN; INSERT INTO t (v) VALUES ('early')" + ("" if has_long_transaction else "; COMMIT"))
        for _ in range(4):
            fall_behind(db, 25)
            db.source("CHECKPOINT")
        other.execute("COMMIT")
    said = catch_up(db)
    assert CATCHES_UP in said and (STREAMS in said) == has_long_transaction
    assert_has_all(db)


def peek_into_copy(db, start):
    return f"""COPY (SELECT data FROM pg_logical_slot_peek_binary_changes('s', NULL, NULL, 'copy-from', '{start}',
               'compression', 'none')) TO STDOUT"""


def test_the_options_for_it_refuse_what_could_lose_changes(behind):
    [(start,)] = behind.source("SELECT confirmed_flush_lsn FROM pg_replication_slots")
    for options, complaint in {f"'copy-from', '{start}'": "only in COPY", "'confirm', 'FF/0'": "past the end"}.items():
        with pytest.raises(psycopg2.Error, match=complaint):
            behind.messages(options=f", {options}")
    assert f"is at {start}" in behind.pg.attempt("psql", "source", "-c", peek_into_copy(behind, "0/1")).stderr.decode()
    assert behind.source("SELECT confirmed_flush_lsn FROM pg_replication_slots") == [(start,)]


def test_a_client_that_does_not_read_is_cut_off(behind):
    behind.source("INSERT INTO t (v) SELECT repeat(md5(i::text), 50) FROM generate_series(1, 4000) i")
    [(start,)] = behind.source("SELECT confirmed_flush_lsn FROM pg_replication_slots")
    commands = ("-cSET statement_timeout = '1s'", "-c", peek_into_copy(behind, start))
    behind.pg.spawn("psql", "source", *commands, stdout=subprocess.PIPE)
    wait_for(lambda: behind.source("SELECT FROM pg_stat_activity WHERE wait_event = 'ClientWrite'"))
    behind.await_idle_slots()
