"""A patch on a database that went on living: constraints, what depends on what, triggers and merging."""

import subprocess

import pytest

from tests.harness.cluster import wait_for

FAMILY = """CREATE TABLE p (id int PRIMARY KEY, name text);
CREATE TABLE c (id int PRIMARY KEY, p int REFERENCES p ON DELETE CASCADE);
INSERT INTO p VALUES (1, 'one'), (2, 'two'); INSERT INTO c VALUES (10, 1), (20, 2);"""

TOUCHED = """CREATE TABLE t (id int PRIMARY KEY, name text, doc json, n int, at timestamptz);
INSERT INTO t VALUES (1, 'Ann', '{}', 0), (2, 'Ben', '{}', 0);
CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.at = now(); RETURN NEW; END';
CREATE TRIGGER touch BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION touch();"""


def undo(db, schema, mistake, later="SELECT"):
    """The command that applies the mistake's undo to the source."""
    db.source(schema)
    db.capture()
    xid = db.commit(mistake)
    db.changecat("undo", "--xid", xid, "-o", db.stream, db.capture())
    db.source(later)
    return "apply", "-dsource", db.stream


def rows(db, query):
    return db.source(f"SELECT {query} ORDER BY 1")


def test_every_kind_of_constraint_is_checked(db):
    has_icu = db.source("SELECT FROM pg_collation WHERE collprovider = 'i'")
    loose = "(provider = icu, locale = 'und-u-ks-level2', deterministic = false)" if has_icu else 'FROM "C"'
    schema = f"""CREATE COLLATION loose {loose};
    CREATE TYPE mood AS ENUM ('a', 'b'); CREATE DOMAIN code AS varchar(9);
    CREATE TABLE p (id int8 PRIMARY KEY, code text COLLATE loose UNIQUE, m mood, UNIQUE (m, id)) ;
    CREATE TABLE by_code (id int PRIMARY KEY, code code COLLATE loose REFERENCES p (code));
    CREATE TABLE keyless (n int2, m mood, FOREIGN KEY (m, n) REFERENCES p (m, id) MATCH FULL);
    ALTER TABLE keyless REPLICA IDENTITY FULL;
    CREATE TABLE parts (id int PRIMARY KEY, up int REFERENCES parts) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10);
    CREATE TABLE high (up int, id int NOT NULL); ALTER TABLE parts ATTACH PARTITION high DEFAULT;
    CREATE TABLE seat (id int PRIMARY KEY, n int UNIQUE DEFERRABLE);
    CREATE TABLE stay (id int PRIMARY KEY, a int, b int,
                       EXCLUDE USING gist (int4range(a, b) WITH &&) WHERE (a > 0) DEFERRABLE);
    CREATE TABLE old (id int PRIMARY KEY, p int, v int); INSERT INTO old VALUES (1, 99, 0), (2, 98, 0);
    ALTER TABLE old ADD FOREIGN KEY (p) REFERENCES p NOT VALID;
    INSERT INTO p VALUES (1, 'X', 'a'), (2, 'Y', 'b');
    INSERT INTO by_code VALUES (1, 'X'), (2, '{"y" if has_icu else "Y"}'), (3, NULL);
    INSERT INTO keyless VALUES (1, 'a'), (2, 'b'), (NULL, NULL); INSERT INTO parts VALUES (1, NULL), (11, 1), (12, 12);
    INSERT INTO seat VALUES (1, 1), (2, 2), (3, 3); INSERT INTO stay VALUES (1, 1, NULL), (2, 0, 5)"""
    mistake = """DELETE FROM by_code; DELETE FROM keyless; DELETE FROM high; INSERT INTO parts VALUES (2, NULL);
    INSERT INTO p VALUES (3, 'Z', 'a'); UPDATE seat SET n = 3 - n WHERE id < 3; DELETE FROM seat WHERE id = 3;
    DELETE FROM stay; UPDATE old SET v = 1"""
    later = """DELETE FROM p WHERE id = 1; DELETE FROM parts WHERE id = 1; INSERT INTO parts VALUES (13, 2);
    INSERT INTO by_code VALUES (4, 'Z'); INSERT INTO seat VALUES (4, 3); INSERT INTO stay VALUES (3, 2, 3)"""
    applying = undo(db, schema, mistake, later)
    before = db.pg.contents("source")
    listed = db.pg.attempt("changecat", *applying, "--dry-run")
    lines = listed.stdout.decode().splitlines()
    assert listed.returncode == 1 and len([line for line in lines if line.startswith("conflict")]) == 7, listed
    for row, other in (
        ("parent_missing in table public.by_code, key (id)=(1)", "table public.p has no row (code)=(X)"),
        ("parent_missing in table public.keyless, row (n, m)=(1, a)", "has no row (m, id)=(a, 1)"),
        ("parent_missing in table public.high, key (id)=(11)", "table public.parts has no row (id)=(1)"),
        ("still_referenced in table public.low, key (id)=(2)", "table public.parts, key (id)=(13)"),
        ("still_referenced in table public.p, key (id)=(3)", "table public.by_code, key (id)=(4)"),
        ("rows_collide in table public.seat, key (id)=(3)", "key (id)=(4)"),
        ("rows_collide in table public.stay, key (id)=(1)", "key (id)=(3)"),
    ):
        assert any(row in line and other in line for line in lines), lines
    assert "table public.seat: 0 inserted, 2 updated, 0 deleted, 1 conflict" in lines
    assert "--on-conflict skip" in db.refused(*applying, "--on-conflict=replace")
    assert db.pg.contents("source") == before
    assert "only in part: 7 of" in db.said(*applying, "--on-conflict=skip")
    assert rows(db, "id FROM by_code") == [(2,), (3,), (4,)] and rows(db, "id FROM parts") == [(2,), (12,), (13,)]
    assert rows(db, "n FROM keyless") == [(2,), (None,)] and rows(db, "v FROM old") == [(0,), (0,)]


@pytest.mark.parametrize("way", ["--on-conflict=merge", "--fire-triggers"])
def test_skip_leaves_out_a_strangers_descendants(db, way):
    chain = """CREATE TABLE link (id int PRIMARY KEY, c int REFERENCES c ON DELETE CASCADE,
                                  up int REFERENCES link ON DELETE CASCADE); CREATE INDEX ON link (up);
    INSERT INTO link VALUES (0, 10, NULL); INSERT INTO link SELECT i, NULL, i - 1 FROM generate_series(1, 300) i"""
    applying = undo(db, FAMILY + chain, "DELETE FROM p", "INSERT INTO p VALUES (1, 'stranger'), (2, 'two')")
    said = db.said(*applying, "--on-conflict=skip", way)
    assert "2 conflicts insert_exists" in said and said.count("; skipped") == 304
    assert rows(db, "* FROM c") == [(20, 2)] and not rows(db, "* FROM link")


@pytest.mark.parametrize("way", ["--ordered", "--fire-triggers"])
def test_a_parent_that_has_gained_children_stays(db, way):
    grandchildren = "CREATE TABLE g (c int REFERENCES c ON DELETE CASCADE); CREATE INDEX ON g (c)"
    mistake = "INSERT INTO p VALUES (3), (4); INSERT INTO c VALUES (30, 3), (40, 4)"
    applying = undo(db, FAMILY + grandchildren, mistake, "INSERT INTO g VALUES (30)")
    assert "table public.g, row (30) refers to it" in db.refused(*applying, way)
    db.said(*applying, way, "--on-conflict=skip")
    assert rows(db, "id FROM p") == [(1,), (2,), (3,)] and rows(db, "* FROM g") == [(30,)]


def test_a_selected_patch_leaves_no_orphans(db):
    db.both("CREATE TABLE p (id int PRIMARY KEY, code text UNIQUE); INSERT INTO p VALUES (1, 'a'), (2, 'b')")
    db.target("CREATE TABLE c (code text REFERENCES p (code)); INSERT INTO c VALUES ('a')")
    db.capture("--no-snapshot")
    changes = "UPDATE p SET code = 'c' WHERE id = 1", "ALTER TABLE p RENAME code TO c; DELETE FROM p", "TRUNCATE p"
    first = db.commit(changes[0])
    emptying = db.commit(changes[2])
    renaming = db.commit(f"INSERT INTO p VALUES (3, 'd'); {changes[1]}")
    db.capture()
    for xid in first, emptying:
        assert "conflict still_referenced" in db.refused_apply("--xid", xid, db.spool)
    assert "only a patch from undo" in db.refused_apply("--xid", first, "--on-conflict=merge", db.spool, status=2)
    db.apply("--xid", renaming, "--sync-schema", db.spool)
    assert db.target("SELECT c FROM p ORDER BY 1") == [("a",), ("b",)]


@pytest.mark.parametrize(
    "mistake, beside, conflict",
    [
        ("DELETE FROM c", "DELETE FROM p WHERE id = 1", "parent_missing"),
        ("INSERT INTO p VALUES (3)", "INSERT INTO c VALUES (30, 3)", "still_referenced"),
    ],
)
def test_no_orphan_commits_beside_a_patch(db, mistake, beside, conflict):
    applying = undo(db, FAMILY, mistake)
    db.source(f"BEGIN; {beside}; PREPARE TRANSACTION 'beside'")
    process = db.pg.spawn("changecat", *applying, stderr=subprocess.PIPE)
    wait_for(lambda: process.poll() is not None or db.source("SELECT FROM pg_locks WHERE NOT granted"))
    db.source("COMMIT PREPARED 'beside'")
    assert conflict in process.stderr.read().decode() and process.wait() == 1


def test_the_hints_give_the_rights_for_the_check(db):
    undo(db, FAMILY, "DELETE FROM c")
    db.source(
        """CREATE ROLE fixer LOGIN; ALTER ROLE fixer SET session_replication_role = replica;
                 CREATE SCHEMA changefile AUTHORIZATION fixer; GRANT ALL ON c TO fixer;
                 REVOKE TEMPORARY ON DATABASE source FROM PUBLIC"""
    )
    applying = "apply", "-d", "dbname=source user=fixer", db.stream
    for _ in range(2):
        db.source(db.refused(*applying).split("As its owner: ")[1])
    db.said(*applying)
    assert len(rows(db, "* FROM c")) == 2


def test_with_triggers_short_keys_of_two_tables_are_told_apart(db):
    schema = """CREATE TABLE p (id text PRIMARY KEY);
    CREATE TABLE c (id text PRIMARY KEY REFERENCES p ON DELETE CASCADE);
    INSERT INTO p SELECT 'id' || chr(i) FROM generate_series(1, 127) i; INSERT INTO c TABLE p"""
    db.said(*undo(db, schema, "DELETE FROM p"), "--fire-triggers")
    assert len(rows(db, "* FROM c")) == 127


def test_with_triggers_ddl_may_follow_rows_under_a_deferrable_key(db):
    db.both(FAMILY + "ALTER TABLE c ALTER CONSTRAINT c_p_fkey DEFERRABLE")
    db.capture("--no-snapshot")
    xid = db.commit("INSERT INTO c VALUES (11, 1); ALTER TABLE c ADD n int; INSERT INTO c VALUES (12, 1); TRUNCATE c")
    db.apply("--xid", xid, "--fire-triggers", "--sync-schema", db.capture())
    db.assert_equal()


def test_with_triggers_parents_come_first(db):
    schema = """CREATE TABLE tree (id int PRIMARY KEY, up int REFERENCES tree ON DELETE CASCADE ON UPDATE CASCADE);
    CREATE TABLE part (tree int REFERENCES tree ON UPDATE CASCADE ON DELETE CASCADE, n int, PRIMARY KEY (tree, n));
    ALTER TABLE t ADD tree int REFERENCES tree ON DELETE SET NULL ON UPDATE CASCADE;
    INSERT INTO tree SELECT i, nullif(i / 2, 0) FROM generate_series(1, 60) i;
    INSERT INTO part VALUES (2, 1), (3, 1); UPDATE t SET tree = id + 1; CREATE TABLE was AS TABLE tree"""
    mistake = """UPDATE tree SET id = 100 WHERE id = 2; UPDATE tree SET id = 200 WHERE id = 100;
    DELETE FROM tree WHERE id = 3; UPDATE t SET name = 'x'; INSERT INTO t VALUES (3); UPDATE t SET n = 1"""
    assert "conflict" not in db.said(*undo(db, TOUCHED + schema, mistake), "--fire-triggers")
    assert rows(db, "* FROM tree") == rows(db, "* FROM was") and rows(db, "* FROM part") == [(2, 1), (3, 1)]
    assert rows(db, "id, name, n, tree FROM t") == [(1, "Ann", 0, 2), (2, "Ben", 0, 3)]


@pytest.mark.parametrize("way", ["--window=1", "--fire-triggers"])
def test_merge_keeps_what_was_written_since(db, way):
    mistake = """UPDATE t SET name = 'b', doc = '[1]'; UPDATE t SET name = 'c', n = 1;
                 INSERT INTO t (id) VALUES (3), (4)"""
    later = """UPDATE t SET name = 'b' WHERE id = 1; UPDATE t SET doc = '[2]' WHERE id = 2;
                UPDATE t SET name = chr(27) || repeat('x', 99) WHERE id = 3"""
    applying = undo(db, TOUCHED, mistake, later)
    assert "--on-conflict merge" in db.refused(*applying, way)
    said = db.said(*applying, way, "--on-conflict=merge")
    assert "column name: expected 'c', found 'b'" in said and "column doc: expected '[1]', found '[2]'" in said
    assert "x'..." in said and "\x1b" not in said and "keeping " in said
    assert rows(db, "id, left(name, 3), doc::text, n FROM t") == [
        (1, "b", "{}", 0),
        (2, "Ben", "[2]", 0),
        (3, "\x1bxx", None, None),
    ]
