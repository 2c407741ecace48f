"""Values and definitions that cannot be sent, and columns that must not be."""

import psycopg2
import pytest

# An integer that is printed as an enum's label, which fails after a look at the catalogs.
BROKEN = """CREATE TYPE broken;
   CREATE FUNCTION broken_in(cstring) RETURNS broken LANGUAGE internal IMMUTABLE STRICT AS 'int4in';
   CREATE FUNCTION broken_out(broken) RETURNS cstring LANGUAGE internal IMMUTABLE STRICT AS 'enum_out';
   CREATE TYPE broken (INPUT = broken_in, OUTPUT = broken_out, LIKE = int);
   CREATE TABLE t (id int PRIMARY KEY, v broken); CREATE TABLE other (id int PRIMARY KEY)"""
FORMAT_2 = ", 'format-version', '2'"


@pytest.fixture
def broken(db):
    db.source("CREATE EXTENSION pgrepack_fmt;" + BROKEN)
    db.create_slot()
    return db


def peek(options):
    return f"pg_logical_slot_peek_binary_changes('s', NULL, NULL{options})"


def events(db, options=FORMAT_2):
    return db.source(
        f"""SELECT op, table_name, reason FROM {peek(options)}, pgrepack_fmt.read_frames(data)
            WHERE op NOT IN ('begin', 'commit', 'schema')"""
    )


def test_a_value_makes_its_table_stale_once_in_a_transaction(broken):
    broken.source("INSERT INTO t VALUES (1, '1'), (2, NULL), (3, '3'); INSERT INTO other VALUES (1)")
    broken.source("UPDATE t SET id = 4 WHERE id = 3")
    found = events(broken)
    assert [event[:2] for event in found] == [("stale", "t"), ("insert", "t"), ("insert", "other"), ("stale", "t")]
    assert found[0][2] == "column v: a value cannot be printed: invalid internal value for enum: 1"

    session = broken.pg.connect("source")
    cursor = session.cursor()
    cursor.execute(f"BEGIN; SELECT FROM {peek(FORMAT_2)}")
    assert not broken.source(
        f"SELECT FROM pg_locks WHERE pid = {session.get_backend_pid()} AND relation = 'pg_enum'::regclass"
    )
    cursor.execute("COMMIT")
    assert not session.notices
    assert "stale" in broken.changecat("dump", broken.receive("-o", "format-version=2")).lower()


@pytest.mark.parametrize("change", ["INSERT INTO t VALUES (1, '1')", "ALTER TABLE t DROP v, ADD v broken DEFAULT '1'"])
def test_format_1_stops_and_its_hint_gets_past(broken, change):
    broken.source(change)
    with pytest.raises(psycopg2.Error, match="(?s)column v.*exclude-columns.*format-version 2"):
        events(broken, "")
    assert "stale" not in str(events(broken, ", 'exclude-columns', 't.v'"))
    assert [event[:2] for event in events(broken)] == [("stale", "t")]


def test_a_missing_output_function(broken):
    broken.source("UPDATE pg_proc SET prolang = 13, probin = 'nowhere' WHERE proname = 'broken_out'")
    broken.source("INSERT INTO t VALUES (1, '1'); INSERT INTO other VALUES (1)")
    [stale, insert] = events(broken)
    assert "nowhere" in stale[2] and insert[:2] == ("insert", "other")


def test_definitions_that_no_frame_holds(broken):
    broken.source("ALTER TABLE other ADD big numeric[] DEFAULT array_fill(1e131071, ARRAY[520])")
    broken.source("INSERT INTO t VALUES (1)")
    assert [event[:2] for event in events(broken)] == [("stale", "other"), ("insert", "t")]
    broken.messages(options=FORMAT_2)
    broken.source("DO $$BEGIN EXECUTE format('COMMENT ON TABLE t IS %L', repeat('x', 25 << 20)); END$$")
    [(op, table, reason)] = events(broken)
    assert (op, table) == ("stale", "t") and "too large" in reason


def test_capture_and_the_worker_heal_past_an_unprintable_default(broken):
    broken.source("SELECT pg_drop_replication_slot('s'); INSERT INTO other VALUES (1)")
    broken.capture()
    broken.source("SELECT pgrepack_fmt.spool_start('w'); SELECT pgrepack_fmt.spool_cut('w')")
    broken.source("ALTER TABLE other ADD b broken DEFAULT '1'; UPDATE other SET b = NULL")
    broken.source("SELECT pgrepack_fmt.spool_cut('w')")
    for spool in broken.capture(), broken.source("SELECT directory FROM pgrepack_fmt.spools")[0][0]:
        assert [change["op"] for change in broken.changes(spool)][-4:] == ["stale", "update", "replace", "row"]
        broken.changecat("status", spool)


SECRETS = """CREATE SCHEMA app; CREATE TABLE app.a (id int, secret text) PARTITION BY LIST (id);
             CREATE TABLE app.one PARTITION OF app.a FOR VALUES IN (1);
             CREATE UNLOGGED TABLE app.later (id int, secret text); SELECT pg_replication_origin_create('far')"""


@pytest.mark.parametrize(
    "first, then",
    [
        ("ALTER TABLE app.a RENAME secret TO private", "INSERT INTO app.a VALUES (1, 'hush')"),
        ("ALTER SCHEMA app RENAME TO b; INSERT INTO b.a VALUES (1, 'hush')", "INSERT INTO b.a VALUES (1, 'hush')"),
        ("ALTER TABLE app.a DETACH PARTITION app.one", "INSERT INTO app.one VALUES (1, 'hush')"),
        (
            "ALTER TABLE app.a RENAME secret TO private; ALTER TABLE app.a ALTER private SET DEFAULT 'hush'",
            """CREATE TABLE two (private text DEFAULT NULL, id int); ALTER TABLE app.a ATTACH PARTITION two DEFAULT;
               INSERT INTO app.a VALUES (1), (2); ALTER TABLE app.a ALTER private TYPE varchar(9)""",
        ),
        (
            "ALTER TABLE app.later RENAME secret TO private",
            "INSERT INTO app.later VALUES (1, 'hush'); ALTER TABLE app.later SET LOGGED",
        ),
        (
            "SELECT pg_replication_origin_session_setup('far'); ALTER TABLE app.a RENAME secret TO private",
            "INSERT INTO app.a VALUES (1, 'hush')",
        ),
    ],
    ids=["column", "schema", "detach", "attach", "unlogged", "origin"],
)
def test_a_rename_is_the_first_that_the_writer_hears(db, first, then):
    db.source(SECRETS)
    try:
        db.capture("--no-snapshot", "--origin=none", "--exclude-column=app.a.secret,later.secret")
        for statements in first, then:
            session = db.pg.connect("source")
            session.cursor().execute(statements)
            session.close()
            db.capture()
    finally:
        db.source("SELECT pg_replication_origin_drop('far')")
    assert any("new" in change for change in db.changes(db.spool))
    assert "hush" not in db.changecat("dump", "--op=insert,replace,schema,object", "--format=json", db.spool)


def test_a_column_that_gets_its_excluded_name_late_and_a_table_that_lacks_it(db):
    db.source("CREATE TABLE a (id int, old text)")
    db.create_slot()
    db.source("INSERT INTO a VALUES (1, 'hush')")
    db.source("ALTER TABLE a RENAME old TO secret; CREATE SCHEMA s; CREATE TABLE s.a (id int)")
    db.source("INSERT INTO s.a VALUES (1); ALTER TABLE s.a ADD n int")
    session = db.pg.connect("source")
    cursor = session.cursor()
    options = ", 'compression', 'none', 'exclude-columns', 'a.secret'"
    cursor.execute(f"""SELECT data FROM {peek(options + ", 'held-columns', ''")}""")
    assert b"hush" not in b"".join(data for (data,) in cursor)
    assert len(session.notices) == 1 and 'no column of table "s.a"' in session.notices[0]
    with pytest.raises(psycopg2.Error, match="matches no column"):
        db.source(f"SELECT FROM {peek(options)}")
