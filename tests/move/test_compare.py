"""changecat compare."""

import json
import os
import shlex

import pytest

from tests.conftest import Pair, stop
from tests.harness.cluster import Cluster, wait_for

COMPARE = ("compare", "-d", "source", "--target", "target")

SCHEMA = """
    CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad'); CREATE TYPE spot AS (at point, doc json);
    CREATE DOMAIN amount AS bigint CHECK (VALUE >= 0);
    CREATE TABLE t (id serial PRIMARY KEY, state varchar(9) NOT NULL CHECK (state IN ('a', 'b')), n amount,
        twice int GENERATED ALWAYS AS (id * 2) STORED, spots spot[], CHECK (id BETWEEN 0 AND 9999 AND n <> 77777));
    INSERT INTO t (state, n, spots) SELECT 'a', i, ARRAY[(point(i, 0), '{}')::spot] FROM generate_series(1, 300) i;
    CREATE TABLE child (more text) INHERITS (t); INSERT INTO child (state) VALUES ('b');
    CREATE TABLE hashed (m mood PRIMARY KEY) PARTITION BY HASH (m);
    CREATE TABLE h0 PARTITION OF hashed FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE h1 PARTITION OF hashed FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    INSERT INTO hashed SELECT unnest(enum_range(NULL::mood));
    CREATE TABLE "odd ""name" (t mood REFERENCES hashed, id int GENERATED ALWAYS AS IDENTITY);
    CREATE TABLE bare (); INSERT INTO bare DEFAULT VALUES;
    CREATE INDEX ON t (n) WHERE state IN ('a', 'b'); GRANT SELECT ON t TO PUBLIC; GRANT ALL ON bare TO PUBLIC;
    COMMENT ON TABLE t IS 'it';
    CREATE VIEW v AS SELECT id, 1 + n AS more, (SELECT 1) FROM t WHERE state IN ('a', 'b') UNION SELECT 1, 2, 3;
    CREATE MATERIALIZED VIEW m AS SELECT count(*) FROM t GROUP BY state;
    CREATE FUNCTION f() RETURNS bigint BEGIN ATOMIC SELECT max(n) FROM t; END;
    CREATE POLICY p ON t USING (id IN (SELECT id FROM child));
    CREATE RULE r AS ON DELETE TO bare DO ALSO DELETE FROM child WHERE id = 1;
"""


def differences(db, *options):
    done = db.pg.attempt("changecat", *COMPARE, "--format=json", *options)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert lines and done.returncode == (lines[-1]["differences"] > 0), done.stderr
    return [line["description"] for line in lines if line["type"] in ("difference", "row")]


def test_a_dump_is_equal_until_it_is_altered(db):
    db.source(SCHEMA)
    db.pg.script("target", db.pg.run("pg_dump", "source"))
    assert differences(db) == []
    db.target(
        """DROP RULE r ON bare; CREATE TABLE own (id int PRIMARY KEY); ALTER TABLE child ALTER more SET DEFAULT 'x';
           SELECT setval('t_id_seq', 5); REVOKE SELECT ON t FROM PUBLIC; REFRESH MATERIALIZED VIEW m WITH NO DATA"""
    )
    found = differences(db, "--no-owner")
    assert found.pop(1).startswith("materialized view public.m: populated")
    assert found == [
        "table public.child: column more: default is none on the source, and 'x'::text on the target",
        "rule public.bare.r: missing on the target",
        "table public.own: only on the target",
        "sequence public.t_id_seq: the target is behind, at 5 where the source is at 301",
    ]
    assert "grants" in differences(db, "--only=schema", "--table=t")[0]
    db.target("SELECT setval('t_id_seq', 999)")
    assert differences(db, "--only=rows", "--only=sequences") == []


def test_code_that_only_looks_alike_differs(db):
    for run, check in ((db.source, "(a + b) * 2 > 0"), (db.target, "a + b * 2 > 0")):
        run(f"CREATE TABLE t (a int, b int, CONSTRAINT c CHECK ({check}))")
    for run, cast in ((db.source, "int"), (db.target, "float8")):
        run(f"CREATE VIEW v AS SELECT ARRAY[1.5, 2]::{cast}[]::text")
    assert len(differences(db)) == 2


def test_rows_are_named_and_counted(db):
    db.source("CREATE TABLE t (id int PRIMARY KEY, a int, b int); CREATE TABLE bag (x text)")
    db.target("CREATE TABLE t (b int, a int, id int PRIMARY KEY); CREATE TABLE bag (x text)")
    db.both("INSERT INTO t (id, a, b) SELECT i, i, 0 FROM generate_series(1, 30000) i")
    db.source("INSERT INTO bag VALUES ('x'), ('x'), (NULL)")
    db.target(
        """INSERT INTO bag VALUES (''), (''), (NULL); DELETE FROM t WHERE id = 2 OR id > 9000;
           INSERT INTO t (id) VALUES (0); UPDATE t SET a = 21 - a WHERE id IN (10, 11);
           UPDATE t SET a = b, b = a WHERE id = 9"""
    )
    found = differences(db)
    assert found[0] == "table public.bag: rows differ: 2 missing, 2 extra and 0 changed, of 3"
    assert found[5:10] == [
        "table public.t: rows differ: 21001 missing, 1 extra and 3 changed, of 30000",
        "table public.t: row (id)=(0) is only on the target",
        "table public.t: row (id)=(2) is missing on the target",
        "table public.t: row (id)=(9) differs in a, b",
        "table public.t: row (id)=(10) differs in a",
    ]


def test_values_that_are_equal_but_not_identical(db):
    cases = [
        ("numeric", "1.0", "1.00"),
        ("float8", "0", "-0"),
        ("float4", "0", "-0"),
        ("interval", "1 day", "24 hours"),
        ("bpchar", "a", "a "),
        ("jsonb", "1.0", "1"),
        ("int8", "0", "4294967297"),
        ("timestamp", "2000-01-01", "2000-01-01 01:11:34.967297"),
        ("timestamptz", "infinity", "-infinity"),
        ("int[]", "{1}", "[2:2]={1}"),
        ("bytea", "", None),
        ("date", "2000-01-01", None),
        ("bool", "f", None),
        ("int2", "0", None),
        ("varchar", "", None),
        ("uuid", "0" * 32, None),
        ("couple", "(,)", None),
    ]
    db.both("CREATE TYPE couple AS (a int, b int)")
    for side, run in enumerate((db.source, db.target), 1):
        values = ["NULL" if case[side] is None else f"'{case[side]}'" for case in cases]
        run(";".join(f"CREATE TABLE t{i} AS SELECT {value}::{cases[i][0]} x" for i, value in enumerate(values)))
    assert sum("1 missing, 1 extra" in line for line in differences(db)) == len(cases)


def test_the_widest_table(db):
    db.both(f"CREATE TABLE t (id int PRIMARY KEY, {', '.join(f'c{i} text' for i in range(1599))})")
    db.source("INSERT INTO t (id, c1598) VALUES (1, 'a')")
    db.target("INSERT INTO t (id, c1598) VALUES (1, 'b')")
    assert differences(db)[1].endswith("differs in c1598")


def test_another_encoding(pairs):
    db = pairs("LATIN1")
    script = """SET client_encoding = UTF8; CREATE TABLE "é" (k text PRIMARY KEY, doc jsonb, list text[]);
                INSERT INTO "é" VALUES ('ü', '{"é": [1, {}], "ab": 2}', '{ß}')"""
    for name in ("source", "target"):
        db.pg.script(name, script)
    assert differences(db) == []
    db.target("""UPDATE "é" SET doc = '{"é": [2, {}], "ab": 2}'""")
    assert differences(db)[1].endswith("row (k)=(ü) differs in doc")


@pytest.mark.parametrize(
    "kind, value, other",
    [
        ("jsonb", '{"€": {"é": 1, "ab": 2}, "é": null}', '{"€": {"é": 2, "ab": 1}, "é": null}'),
        ("tsvector", r"€:1A é:2 'it''s a':3 b\\ c", r"€:2 é:1A 'it''s a':3 b\\ c"),
        ("hstore", r'€=>1, é=>NULL, ab=>"\", \\", c=>2', r'€=>1, é=>"NULL", ab=>"\", \\", c=>2'),
    ],
)
def test_keys_whose_order_depends_on_the_encoding(pairs, kind, value, other):
    db = pairs("WIN1252")
    if kind == "hstore":
        if not db.source("SELECT FROM pg_available_extensions WHERE name = 'hstore'"):
            pytest.skip("the server lacks hstore")
        db.both("CREATE EXTENSION hstore")
    db.both(
        f"""CREATE DOMAIN one AS {kind}; CREATE DOMAIN many AS {kind}[];
            CREATE TABLE t (id int PRIMARY KEY, item {kind}, m {kind}[], v one, place many);
            INSERT INTO t SELECT i, v, ARRAY[v, NULL], v, ARRAY[[v], [v]]
            FROM generate_series(1, 2) i, CAST($${value}$$ AS {kind}) v; INSERT INTO t VALUES (3)"""
    )
    assert differences(db) == []
    db.target(f"UPDATE t SET item = $${other}$$, v = $${other}$$, m[1] = $${other}$$ WHERE id = 1")
    db.target("UPDATE t SET m = ARRAY[NULL, item], place = ARRAY[item, item] WHERE id = 2")
    assert [line.partition("differs in ")[2] for line in differences(db)[1:]] == ["item, m, v", "m, place"]


def test_a_mapping(db):
    db.source("CREATE TABLE a (id int) PARTITION BY LIST (id); CREATE TABLE a1 PARTITION OF a DEFAULT")
    db.source("INSERT INTO a VALUES (1)")
    db.target("CREATE TABLE b AS SELECT 1::int8 id")
    assert differences(db, "--map=a=b") == []
    assert differences(db, "--only=rows", "--table=a1") == ["table public.a1: missing on the target"]
    assert "matches no table" in db.refused(*COMPARE, "--map=typo=b", status=2)
    assert "no table matches" in db.refused(*COMPARE, "--table=typo", status=2)


def test_code_of_others_and_row_security(db):
    db.source("CREATE ROLE app LOGIN")
    db.both(
        """CREATE FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN 1; END';
           CREATE TABLE t (id int); CREATE INDEX ON t (f(id)); ALTER TABLE t OWNER TO app;
           ALTER FUNCTION f OWNER TO app; ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY"""
    )
    assert "--trust app" in db.refused(*COMPARE)
    assert differences(db, "--trust=app") == []
    assert "row-level security" in db.refused(*COMPARE, PGUSER="app")


def test_ddl_that_waits_behind_it(db):
    """A helper that queued behind the DDL would wait for ever, in a deadlock that the server cannot see."""
    db.both("CREATE TABLE a (x int)")
    db.both("CREATE TABLE b WITH (fillfactor = 10) AS SELECT repeat('x', 700) x FROM generate_series(1, 2100)")
    waiting = "SELECT FROM pg_locks WHERE NOT granted"
    with db.pg.session("target") as blocker:
        blocker("CREATE VIEW v AS SELECT 1")
        db.source("CREATE VIEW v AS SELECT 1")
        blocker("BEGIN; DROP VIEW v")
        stopped = db.pg.spawn("changecat", *COMPARE)
        wait_for(lambda: db.source(waiting))
        stopped.terminate()
        assert stopped.wait(timeout=30) == 3
        wait_for(lambda: not db.source(waiting))
        process = db.pg.spawn("changecat", *COMPARE, "-j2")
        wait_for(lambda: db.source(waiting))
        db.pg.spawn("psql", "-Xq", "-dtarget", "-c", "TRUNCATE b")
        wait_for(lambda: len(db.source(waiting)) == 2)
        blocker("ROLLBACK")
        assert process.wait(timeout=30) == 0


def test_a_swap_of_two_tables_of_one_database(db):
    """Each side's lock is another session's, so the server would not see this deadlock either."""
    db.source("CREATE TABLE b (x int); CREATE TABLE a (x int)")
    with db.pg.session("source") as blocker, db.pg.session("source") as swap:
        blocker("BEGIN; LOCK a")
        process = db.pg.spawn("changecat", "compare", "-dsource", "--target=source", "--table=a", "--map=a=b")
        wait_for(lambda: len(db.source("SELECT FROM pg_locks WHERE NOT granted")) == 2)
        swap("BEGIN; SET lock_timeout = '20s'; LOCK b")
        blocker("COMMIT")
        wait_for(lambda: db.source("SELECT FROM pg_locks WHERE NOT granted AND relation = 'b'::regclass"))
        swap("LOCK a; COMMIT")
    assert process.wait(timeout=30) == 0


def test_under_load_and_the_hint(db):
    db.source(SCHEMA + "CREATE TABLE busy (id serial PRIMARY KEY, secret text); CREATE TABLE skipped AS SELECT 1")
    script = db.directory / "load.sql"
    script.write_text("INSERT INTO busy (secret) VALUES ('x')")
    load = db.pg.spawn("pgbench", "-n", "-R300", "-T600", "-f", script, "source")
    selection = ("--exclude-table=skipped", "--exclude-column=busy.secret")
    clone = db.pg.spawn("changecat", "clone", *COMPARE[1:], "-D", db.spool, "--follow", *selection)
    wait_for(lambda: db.target("SELECT FROM pg_class WHERE relname = 'busy_pkey'"))
    assert differences(db, db.spool) == []
    db.source("ALTER TABLE busy ADD late int DEFAULT random() * 9")
    assert differences(db, db.spool) == []
    db.target("UPDATE t SET n = 0 WHERE id = 7")
    hint = db.refused(*COMPARE, db.spool).splitlines()[-1]
    db.changecat(*shlex.split(hint[hint.index("resnapshot") :]))
    assert differences(db, db.spool) == []
    stop(clone)
    db.source("INSERT INTO busy DEFAULT VALUES")
    assert "may only be behind" in db.refused(*COMPARE, db.spool)
    assert load.poll() is None


def test_another_version(db):
    """OTHER_PG_BINDIR names the other server, which needs no plugin."""
    if not os.environ.get("OTHER_PG_BINDIR"):
        pytest.skip("no other server is named")
    db.source(SCHEMA)
    with Cluster(os.environ["OTHER_PG_BINDIR"]) as other:
        Pair(other).changecat("apply", "-dtarget", "--sync-schema=all", db.capture())
        db.changecat("compare", "-dsource", "--target", other.address("target"))
        other.rows("target", "UPDATE t SET n = 0 WHERE id = 7")
        db.refused("compare", "-dsource", "--target", other.address("target"))
