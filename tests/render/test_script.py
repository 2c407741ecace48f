"""The script of dump --format sql: it commits only whole source transactions, also where enums change."""

import pytest

from tests.harness.cluster import CommandFailed

SETUP = """CREATE TYPE mood AS ENUM ('low', 'high'); CREATE TABLE t (id int PRIMARY KEY, m mood, ms mood[]);
           CREATE TABLE log (id int PRIMARY KEY); INSERT INTO t VALUES (1, 'low'), (2, 'high')"""
LABELS = "SELECT enumtypid::regtype::text, enumlabel FROM pg_enum ORDER BY 1, enumsortorder"
ODD = r"""E'it''s "odd", \\ TO '' BEFORE \n'"""
HISTORIES = [
    "ALTER TYPE mood ADD VALUE 'mid' BEFORE 'high'; INSERT INTO t VALUES (3, 'mid');",
    "ALTER TYPE mood RENAME VALUE 'high' TO 'top'; ALTER TYPE mood ADD VALUE 'mid' BEFORE 'top';"
    "INSERT INTO t VALUES (3, 'mid', '{top}');",
    "ALTER TYPE mood ADD VALUE 'a'; ALTER TYPE mood RENAME VALUE 'a' TO 'b'; ALTER TYPE mood ADD VALUE 'c' BEFORE 'b';"
    "ALTER TYPE mood ADD VALUE 'a'; INSERT INTO t VALUES (3, 'a', '{b,c}');",
    "ALTER TYPE mood RENAME VALUE 'low' TO 'lowest'; ALTER TYPE mood ADD VALUE 'low' AFTER 'lowest';"
    "ALTER TYPE mood ADD VALUE 'lower' BEFORE 'low'; INSERT INTO t VALUES (3, 'low', '{lower,lowest}');",
    "ALTER TYPE mood RENAME VALUE 'low' TO 'x'; ALTER TYPE mood RENAME VALUE 'x' TO 'y'; ALTER TYPE mood ADD VALUE 'x';"
    "INSERT INTO t VALUES (3, 'x', '{y}');",
    f"ALTER TYPE mood RENAME VALUE 'high' TO {ODD}; ALTER TYPE mood ADD VALUE '' BEFORE {ODD};"
    f"INSERT INTO t VALUES (3, '', ARRAY[{ODD}]::mood[]);",
    """CREATE SCHEMA "s"".x"; CREATE TYPE "s"".x"."k ADD VALUE" AS ENUM ('a'); CREATE TABLE n (k "s"".x"."k ADD VALUE");
       INSERT INTO n VALUES ('a'); ALTER TYPE "s"".x"."k ADD VALUE" RENAME VALUE 'a' TO 'b';
       ALTER TYPE "s"".x"."k ADD VALUE" ADD VALUE 'c' BEFORE 'b'; INSERT INTO n VALUES ('c');""",
    "ALTER TYPE mood ADD VALUE 'mid'; ALTER TABLE log ADD m mood DEFAULT 'mid'; INSERT INTO log VALUES (1);",
    "CREATE TABLE n (m mood); ALTER TABLE n ADD c int; ALTER TYPE mood ADD VALUE 'x'; INSERT INTO n VALUES ('x', 1);",
]


def script(db, *inputs, **environment):
    return db.changecat("dump", "--format=sql", "--sync-schema", *inputs, **environment)


def replay(db, *inputs):
    text = script(db, *inputs)
    begins = [line for line in db.changecat("dump", *inputs).splitlines() if line.startswith("BEGIN")]
    assert text.count("\nBEGIN;\n") == text.count("\nCOMMIT;\n") <= len(begins)
    db.pg.script("target", text)
    db.assert_equal()
    assert db.target(LABELS) == db.source(LABELS)
    return text


def compacted(db):
    db.changecat("compact", "-o", db.stream, *db.batches()[1:])
    return db.stream


@pytest.fixture
def moods(db):
    db.source(SETUP)
    db.capture()
    return db


@pytest.mark.parametrize("history", HISTORIES)
def test_enum_histories_replay_plain_compacted_and_folded(moods, history):
    moods.pg.script("source", history)
    replay(moods, moods.capture())
    moods.new_database("target")
    replay(moods, moods.batches()[0], compacted(moods))
    moods.new_database("target")
    moods.changecat("prune", "--before=now", moods.spool)
    replay(moods, moods.spool)


@pytest.mark.parametrize("alteration", ["ADD VALUE 'mid'", "RENAME VALUE 'low' TO 'lowest'"])
def test_a_failure_leaves_only_whole_transactions(moods, alteration):
    moods.pg.script("target", script(moods, moods.spool))
    moods.target("ALTER TABLE t ADD CHECK (id <> 3)")
    labels = moods.target(LABELS)
    moods.source("INSERT INTO log VALUES (1)")
    moods.source(f"INSERT INTO log VALUES (2); ALTER TYPE mood {alteration}; INSERT INTO t VALUES (3, 'high')")
    moods.capture()
    with pytest.raises(CommandFailed, match="check constraint"):
        moods.pg.script("target", script(moods, moods.batches()[1]))
    assert moods.target("TABLE log") == [(1,)] and moods.target(LABELS) == labels


@pytest.mark.parametrize("history", [HISTORIES[3], HISTORIES[6]])
def test_a_compacted_script_that_failed_can_run_again(moods, history):
    moods.pg.script("target", script(moods, moods.spool))
    before = moods.target("TABLE t")
    moods.target("ALTER TABLE log ADD CONSTRAINT small CHECK (id < 9)")
    moods.pg.script("source", f"DELETE FROM t WHERE id = 2; {history} INSERT INTO log VALUES (9);")
    moods.capture()
    with pytest.raises(CommandFailed, match="check constraint"):
        moods.pg.script("target", script(moods, compacted(moods)))
    assert moods.target("TABLE t") == before
    moods.target("ALTER TABLE log DROP CONSTRAINT small")
    replay(moods, moods.stream)


@pytest.mark.parametrize(
    "label, use",
    [
        ("'mid'", "INSERT INTO d VALUES (1, 'mid')"),
        (ODD, f"INSERT INTO d VALUES (1, NULL, ARRAY[{ODD}]::mood[])"),
        ("'mid'", "ALTER TABLE d ADD n feeling DEFAULT 'mid'"),
        ("'mid'", "INSERT INTO d VALUES (1); ALTER TYPE mood RENAME VALUE 'mid' TO 'x'; UPDATE d SET f = 'x'"),
    ],
)
def test_a_label_that_was_not_announced(db, label, use):
    db.both("CREATE TYPE mood AS ENUM ('low'); CREATE DOMAIN feeling AS mood; CREATE DOMAIN feelings AS mood[]")
    db.source("CREATE TABLE d (id int PRIMARY KEY, f feeling, fs feelings); CREATE TABLE log (id int)")
    db.capture()
    db.source(f"ALTER TYPE mood ADD VALUE {label}")
    db.source(f"INSERT INTO log VALUES (1); {use}")
    replay(db, db.capture())


def test_a_large_transaction_waits_in_a_temporary_file(moods):
    moods.pg.script(
        "source",
        """CREATE TABLE wide (id int PRIMARY KEY, v text); ALTER TYPE mood ADD VALUE 'mid'; UPDATE t SET m = 'mid';
           INSERT INTO wide SELECT i, repeat(md5(i::text), CASE i WHEN 50 THEN 300000 ELSE 4000 END)
           FROM generate_series(1, 100) i;""",
    )
    moods.capture()
    replay(moods, moods.batches()[0], compacted(moods))
    nowhere = str(moods.directory / "nowhere")
    assert "TMPDIR" in moods.refused("dump", "--format=sql", "--sync-schema", moods.stream, TMPDIR=nowhere)
    moods.changecat("dump", "--format=sql", moods.stream, TMPDIR=nowhere)
    moods.changecat("prune", "--before=now", moods.spool)
    script(moods, moods.spool, TMPDIR=nowhere)


def test_the_targets_functions_find_each_other(db):
    db.both(
        """CREATE FUNCTION inner_one(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1';
           CREATE FUNCTION outer_one(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN inner_one($1); END';
           CREATE TABLE t (id int PRIMARY KEY CHECK (outer_one(id) > 0))"""
    )
    db.source("INSERT INTO t VALUES (1)")
    db.pg.script("target", db.changecat("dump", "--format=sql", db.capture()))
    db.assert_equal()


def test_a_second_snapshot_replaces_rows_that_its_types_cannot_hold(db):
    db.source("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'abc')")
    first = db.capture().rename(db.directory / "first")
    db.source("SELECT pg_drop_replication_slot('s')")
    db.source("ALTER TABLE t ALTER v TYPE int USING 7")
    db.pg.script("target", script(db, first, db.capture()))
    assert db.target("TABLE t") == [(1, 7)]
