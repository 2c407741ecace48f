"""Users' text stays text, and nobody gets more than their rights."""

import re

import psycopg2
import pytest

HOSTILE = [
    "x'); CREATE TABLE public.owned (); --",
    'a"; \\! touch x\n\\q',
    "\x1b]0;title\x07\x1b[2J\u202e",
    "*/ :v $1 %s %n \\",
]


@pytest.mark.parametrize("text", HOSTILE)
def test_names_values_and_labels_stay_text(db, text):
    name, value = '"' + text.replace('"', '""') + '"', "'" + text.replace("'", "''") + "'"
    db.capture()
    db.source(
        f"""CREATE SCHEMA {name}; CREATE TYPE public.{name} AS ENUM ({value});
            CREATE TABLE {name}.{name} ({name} text PRIMARY KEY, e public.{name}) PARTITION BY LIST ({name});
            CREATE TABLE {name}.part PARTITION OF {name}.{name} FOR VALUES IN ({value});
            INSERT INTO {name}.{name} VALUES ({value}, {value});
            SELECT pg_logical_emit_message(true, {value}, {value})"""
    )
    db.source(f"ALTER TABLE {name}.{name} ADD c text DEFAULT {value}; UPDATE {name}.{name} SET e = NULL")
    db.capture()
    outputs = [db.refused_apply(db.spool), db.apply("--sync-schema", db.spool)]
    db.assert_equal()
    outputs += [db.changecat("dump", f"--format={form}", db.spool) for form in ("text", "json", "wal2json", "sql")]
    outputs += [db.changecat("info", *options, db.spool) for options in ([], ["--transactions"], ["--format=json"])]
    for output in outputs:
        assert not re.search("[\x00-\x08\x0b-\x1f\x7f]", output)
    assert "\u202e" not in outputs[2]
    db.new_database("target")
    db.pg.script("target", db.pg.run("changecat", "dump", "--format=sql", "--sync-schema", db.spool))
    db.assert_equal()
    assert db.changes("--op=insert", db.spool)[0]["new"] == {text: text, "e": text}


def test_apply_uses_no_search_path(db):
    db.both("CREATE TABLE t (v text); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES ('a')")
    db.target(
        """ALTER DATABASE target SET search_path = public, pg_catalog;
           CREATE FUNCTION public.num_nulls(text) RETURNS int LANGUAGE sql AS 'SELECT 1 / 0'"""
    )
    db.create_slot()
    db.source("DELETE FROM t")
    db.apply(db.receive())
    db.assert_equal()


def test_reserved_schemas_are_never_captured_or_applied(db):
    db.source("CREATE SCHEMA changefile; CREATE TABLE changefile.x (n int); CREATE TABLE t (n int)")
    db.capture()
    db.source("INSERT INTO changefile.x VALUES (1); INSERT INTO t VALUES (1)")
    assert {change["table"] for change in db.changes(db.capture())} == {"t"}
    for place in ("pg_catalog.pg_class", "changefile.positions", "information_schema.sql_parts"):
        assert "reserved" in db.refused_apply("--sync-schema", f"--map=t={place}", db.spool)


@pytest.fixture
def guarded(db):
    db.both(
        "CREATE TABLE t (id int PRIMARY KEY); ALTER TABLE t ENABLE ROW LEVEL SECURITY; "
        "CREATE POLICY p ON t USING (id > 1)"
    )
    db.source("INSERT INTO t VALUES (1), (2); CREATE EXTENSION pgrepack_fmt; CREATE ROLE plain LOGIN")
    return db


def test_row_security_fails_and_never_thins(guarded):
    db = guarded
    command = db.capture_command("--endpos=now")
    db.source("ALTER ROLE plain REPLICATION")
    assert "GRANT pg_read_all_data" in db.refused(*command, PGUSER="plain")
    db.both("GRANT ALL ON t TO plain")
    assert "BYPASSRLS" in db.refused(*command, PGUSER="plain")
    db.target("GRANT CREATE ON DATABASE target TO plain")
    assert "row-level security" in db.refused_apply(db.capture(), PGUSER="plain")


CALLS = [
    "read_frames('')",
    "spool_start('x')",
    "spool_cut('w')",
    "spool_stop('w')",
    "spool_drop('w')",
    "read_spool('w')",
    "list_spools()",
    "spools",
]


def test_an_ordinary_role_tries_every_function(guarded):
    db = guarded

    def refused(call, words):
        with pytest.raises(psycopg2.errors.InsufficientPrivilege, match=words):
            db.source(f"SELECT FROM pgrepack_fmt.{call}", user="plain")

    db.source("SELECT pgrepack_fmt.spool_start('w')")
    db.source("GRANT USAGE ON SCHEMA pgrepack_fmt TO plain")
    assert not db.source(
        "SELECT FROM pg_proc WHERE pronamespace = 'pgrepack_fmt'::regnamespace AND "
        "has_function_privilege('plain', oid, 'EXECUTE')"
    )
    for call in CALLS:
        refused(call, "permission denied for (function|view)")
    db.source("GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA pgrepack_fmt TO plain")
    for call in CALLS[1:6]:
        refused(call, "replication")
    db.source("ALTER ROLE plain REPLICATION")
    for call in ["spool_start('w')", *CALLS[2:6]]:
        refused(call, "permission denied for spool")
    refused("spool_start('x')", "permission denied for table t")
    db.source("GRANT SELECT ON t TO plain")
    refused("spool_start('x')", "row-level security")
    db.source("SELECT pgrepack_fmt.spool_start('x', snapshot => false), pgrepack_fmt.spool_stop('x')", user="plain")
    with pytest.raises(psycopg2.Error, match="cannot be changed now"):
        db.source("SELECT FROM pgrepack_fmt.list_spools(); SET pgrepack_fmt.spool_directory = '/tmp'", user="plain")


def test_no_password_reaches_a_file_or_a_message(db):
    address = db.pg.address("source") + " password=hunter2"
    said = db.said("capture", "-d", address, "-Ss", "--create-slot", "-Enow", "-D", db.spool)
    said += db.refused("apply", "-d", address + " dbname=nothing", db.spool)
    said += db.refused("apply", "-d", "password=my hunter2", db.spool, status=2)
    said += db.refused("apply", "-d", "postgres://u:hunter2%zz@[", db.spool, status=2)
    assert "hunter2" not in said and not any(b"hunter2" in file.read_bytes() for file in db.spool.iterdir())
