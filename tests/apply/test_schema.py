"""Schema changes, with --sync-schema and without."""

import pytest

SETUP = """CREATE TYPE mood AS ENUM ('low', 'high');
           CREATE TABLE t (id int PRIMARY KEY, a text NOT NULL, b text, m mood);
           CREATE TABLE u (LIKE t INCLUDING ALL);
           INSERT INTO t VALUES (1, 'a', 'b', 'low'); INSERT INTO u VALUES (2, 'c', 'd', 'high')"""
SHAPE = """SELECT attrelid::regclass::text, attname, format_type(atttypid, atttypmod), attnotnull,
   relreplident, relkind,
                  pg_get_expr(relpartbound, c.oid), pg_get_partkeydef(c.oid),
                  (SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p')
           FROM pg_attribute JOIN pg_class c ON c.oid = attrelid WHERE relkind IN ('r', 'p') AND c.oid >= 16384
           AND attnum > 0 AND NOT attisdropped AND relnamespace::regnamespace::text <> 'changefile' ORDER BY 1, 2"""
SWAP_COLUMNS = "ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME x TO b;"
SWAP_TABLES = "ALTER TABLE t RENAME TO x; ALTER TABLE u RENAME TO t; ALTER TABLE x RENAME TO u;"
PARTITIONED = """CREATE TABLE p (id int, k text, n int, PRIMARY KEY (id, k)) PARTITION BY RANGE (id, k);
    CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (MINVALUE, MINVALUE) TO (10, 'it''s');
    CREATE TABLE p2 PARTITION OF p DEFAULT PARTITION BY HASH (id);
    CREATE TABLE p3 PARTITION OF p2 FOR VALUES WITH (MODULUS 1, REMAINDER 0);
    INSERT INTO p VALUES (-1, 'a', 1), (20, 'b', 2);"""
CHANGES = [
    (
        "ALTER TABLE t ADD c numeric(5,2) NOT NULL DEFAULT 1.5, ADD d mood[] DEFAULT '{high}', "
        "ADD e bytea DEFAULT '\\x00';"
    ),
    SWAP_COLUMNS,
    SWAP_TABLES,
    "ALTER TABLE t DROP b; ALTER TABLE t ADD b int;",
    "ALTER TABLE t ALTER a TYPE varchar(9), ALTER b TYPE int USING length(b), ALTER id TYPE bigint;",
    "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (a, id); UPDATE t SET a = 'moved';",
    "CREATE UNIQUE INDEX by_a ON t (a); ALTER TABLE t REPLICA IDENTITY USING INDEX by_a; UPDATE t SET id = 5;",
    "CREATE SCHEMA s; ALTER TABLE t SET SCHEMA s; ALTER SCHEMA s RENAME TO s2; CREATE TABLE t (LIKE s2.t);",
    "DROP TABLE t; CREATE TABLE t (id int, g int GENERATED ALWAYS AS (id * 2) STORED); INSERT INTO t VALUES (4);",
    (
        "ALTER TYPE mood ADD VALUE 'mid' BEFORE 'high'; UPDATE t SET m = 'mid'; "
        "ALTER TYPE mood RENAME VALUE 'high' TO 'top';"
    ),
    (
        "CREATE TABLE w (a interval day to second(2), b bit(3), c bpchar, d time(1) with time zone, "
        "e numeric(4)[], f bit varying);"
    ),
    PARTITIONED
    + "ALTER TABLE p ADD c int DEFAULT 7; ALTER TABLE p RENAME n TO m; ALTER TABLE p ALTER m TYPE bool USING m > 1;",
    PARTITIONED
    + "ALTER TABLE p DETACH PARTITION p1; ALTER TABLE p ATTACH PARTITION p1 FOR VALUES FROM (-5, 'a') TO (5, 'a');",
    PARTITIONED
    + (
        "BEGIN; DROP TABLE p1; CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0, 'a') TO (5, 'a'); "
        "INSERT INTO p VALUES (1, 'a'); END;"
    ),
    PARTITIONED
    + "ALTER TABLE p ADD x xml DEFAULT '<a/>'; ALTER TABLE p ALTER x DROP DEFAULT, ALTER x TYPE int USING 1;",
    PARTITIONED + "ALTER TABLE p ADD o oid; UPDATE p SET o = 4000000000; ALTER TABLE p ALTER o TYPE int USING 1;",
    "ALTER TABLE t ADD o oid; UPDATE t SET o = 4000000000; ALTER TABLE t ALTER o TYPE int;",
    "BEGIN; SAVEPOINT s; ALTER TABLE t ADD c int DEFAULT 1; ROLLBACK TO s; ALTER TABLE t ADD c int DEFAULT 2;"
    "CLUSTER t USING t_pkey; END;",
    "ALTER TABLE t SET UNLOGGED; DELETE FROM t; ALTER TABLE t SET LOGGED;",
]


@pytest.fixture
def synced(db):
    db.source(SETUP)
    db.apply("--sync-schema", db.capture())
    return db


@pytest.mark.parametrize("change", CHANGES)
def test_following(synced, change):
    db = synced
    db.new_database("keeping", template="target")
    db.pg.script("source", change)
    db.apply("--sync-schema", "--allow-drop", db.capture())
    assert db.target(SHAPE) == db.source(SHAPE)
    db.assert_equal()
    db.changecat("apply", "-dkeeping", "--sync-schema", db.spool)
    db.assert_has_source_rows("keeping")
    db.new_database("target")
    db.pg.script("target", db.pg.run("changecat", "--format=sql", "--sync-schema", "--allow-drop", db.spool))
    assert db.target(SHAPE) == db.source(SHAPE)
    db.assert_equal()


def test_nothing_is_destroyed_by_default(synced):
    db = synced
    db.pg.script(
        "source",
        "ALTER TABLE t DROP a; ALTER TABLE t ADD a int; ALTER TABLE t ALTER id TYPE bigint; INSERT INTO t VALUES (3);",
    )
    db.source("DROP TABLE u; CREATE TABLE u ()")
    db.apply("--sync-schema", db.capture())
    assert db.target("SELECT id, a_old_2, a FROM t ORDER BY id") == [(1, "a", None), (3, None, None)]
    [(kept,)] = db.target("SELECT relname FROM pg_class WHERE relname ~ '^u_old_'")
    assert db.target(f"SELECT a FROM {kept}") == [("c",)]


@pytest.mark.parametrize(
    "change",
    [
        "CREATE TABLE n (id int PRIMARY KEY); INSERT INTO n VALUES (1);",
        "ALTER TABLE t ADD c int DEFAULT 3;",
        "ALTER TABLE t ADD c int; UPDATE t SET c = 1;",
        "ALTER TABLE t RENAME b TO c; UPDATE t SET a = 'x';",
        "ALTER TABLE t RENAME TO n; UPDATE n SET a = 'x';",
        "ALTER TABLE t DROP b; ALTER TABLE t ADD b text;",
        "ALTER TYPE mood ADD VALUE 'mid'; UPDATE t SET m = 'mid';",
        f"BEGIN; {SWAP_COLUMNS} COMMIT;",
        f"BEGIN; {SWAP_TABLES} COMMIT;",
    ],
)
@pytest.mark.parametrize("seen_before", [True, False])
def test_without_the_option_the_hint_mends_it(db, change, seen_before):
    db.both(SETUP)
    db.create_slot()
    if seen_before:
        db.source("UPDATE t SET a = a; UPDATE u SET a = a")
        db.apply(db.receive(file=db.directory / "earlier.chg"))
    db.pg.script("source", change)
    message = db.refused_apply(db.receive())
    assert "--sync-schema mends this" in message
    db.pg.script("target", message.partition("apply again:\n")[2])
    db.apply(db.stream)
    db.assert_has_source_rows()


def test_a_column_added_ahead_without_its_value(synced):
    synced.target("ALTER TABLE t ADD c int")
    synced.source("ALTER TABLE t ADD c int DEFAULT 3")
    synced.target(synced.refused_apply(synced.capture()).partition("apply again:\n")[2])
    synced.apply(synced.spool)
    synced.assert_equal()


def test_a_recreated_table_does_not_meet_old_rows(synced):
    synced.source("DROP TABLE t; CREATE TABLE t (LIKE u); INSERT INTO t TABLE u")
    assert "table_not_empty" in synced.refused_apply(synced.capture())
    synced.apply("--on-conflict=replace", synced.spool)
    synced.assert_equal()


def test_a_table_that_enters_a_stream_stops_apply(db):
    db.both(SETUP)
    db.create_slot()
    db.source(SWAP_TABLES)
    assert "entered the selection" in db.changecat(db.receive("-otables=t"))
    assert "history_missing" in db.refused_apply("--sync-schema", db.stream)
    assert "history_missing" in db.apply("--sync-schema", "--on-conflict=skip", db.stream)


@pytest.mark.parametrize(
    "change, words",
    [
        ("CREATE TABLE p (a text) PARTITION BY LIST (lower(a))", "partitioned by an expression"),
        ("CREATE EXTENSION citext; ALTER TABLE t ADD c citext", 'CREATE EXTENSION IF NOT EXISTS "citext"'),
    ],
)
def test_what_cannot_be_followed(synced, change, words):
    synced.source("INSERT INTO t VALUES (5, 'before')")
    synced.source(f"INSERT INTO t VALUES (6, 'beside'); {change}")
    assert words in synced.refused_apply("--sync-schema", synced.capture())
    assert synced.target("SELECT id FROM t ORDER BY id") == [(1,), (5,)]


def test_dump_shows_differences(synced):
    synced.pg.script(
        "source",
        "ALTER TABLE t ADD c int DEFAULT 3, DROP b; ALTER TABLE t RENAME a TO z; ANALYZE; CREATE INDEX ON t (z);",
    )
    synced.source("CREATE TEMP TABLE x (); DROP TABLE x")
    lines = [line for line in synced.changecat(synced.capture()).splitlines() if line.startswith("SCHEMA")]
    assert [line.split(None, 2)[2] for line in lines] == [
        "dropped column b; added column c integer with value 3",
        "renamed column a to z",
    ]
    assert synced.lines("info", synced.spool)[0]["transactions"] == 4
