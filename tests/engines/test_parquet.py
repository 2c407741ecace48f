"""python -m changefile parquet, and DuckDB's views over what it writes."""

import json
import random
import re
import sys
import time
from datetime import datetime, timezone

import pytest

import changefile
from tests.conftest import stop
from tests.end_to_end.test_cases import CASES, Case
from tests.harness import TOP
from tests.harness.cluster import CommandFailed, wait_for

duckdb, _ = map(pytest.importorskip, ("duckdb", "pyarrow"))


def command(db, *options):
    return (sys.executable, "-m", "changefile", "parquet", *options, db.spool, db.directory / "lake")


def export(db, *options):
    db.pg.run(*command(db, *options))
    engine = duckdb.connect()
    engine.execute("SET timezone = UTC;" + changefile.views(db.directory / "lake"))
    return engine


def changes(db, table, columns="*"):
    files = db.directory / "lake" / f"public.{table}" / "*" / "*.parquet"
    query = f"SELECT {columns} FROM read_parquet('{files}', union_by_name = true) ORDER BY _epoch, _lsn, _ordinal"
    return duckdb.sql(query).fetchall()


def as_postgres_text(value, kind):
    """DuckDB's SQL for it."""
    if kind.endswith("[]"):
        element = rf"""'"' || regexp_replace({as_postgres_text("e", kind[:-2])}, '["\\]', '\\\0', 'g') || '"'"""
        return f"'{{' || array_to_string([coalesce({element}, 'NULL') FOR e IN {value}], ',') || '}}'"
    if kind.startswith("STRUCT"):
        return f"{value}.months || ' mons ' || {value}.days || ' days ' || {value}.microseconds || ' us'"
    if kind.startswith(("DATE", "TIMESTAMP")):
        return rf"regexp_replace({value}::VARCHAR, ' \(BC\)(.*)', '\1 BC')"
    return rf"'\x' || hex({value})" if kind == "BLOB" else f"{value}::VARCHAR"


def assert_has_rows(db, engine):
    """The views' rows go back to the source as text, and are compared there as values of its types."""
    tables = """SELECT oid, oid::regclass, format('"%s"."%s"', replace(nspname, '"', '""'), replace(relname, '"', '""'))
                FROM pg_class, LATERAL (SELECT nspname FROM pg_namespace WHERE oid = relnamespace) n
                WHERE relkind = 'r' AND relpersistence = 'p' AND oid >= 16384"""
    types = """SELECT quote_ident(attname), format_type(atttypid, atttypmod) FROM pg_attribute
               WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped AND attgenerated <> 'v' ORDER BY attnum"""
    with db.pg.connect("source").cursor() as source:
        source.execute("SET datestyle = ISO; SET timezone = UTC; SET extra_float_digits = 3; SET lc_monetary = 'C'")
        source.execute(f"SET intervalstyle = postgres; {tables}")
        for oid, table, view in source.fetchall():
            if engine.sql(f"FROM duckdb_views() WHERE view_name LIKE '%{oid}'").fetchall():
                view = f'{view[:-1]}_{oid}"'
            source.execute(types, [oid])
            columns = source.fetchall()
            texts = [
                "coalesce(_unfit['{}'], {})".format(name.replace("'", "''"), as_postgres_text(f"(#{i})", kind))
                for i, (name, kind, *_) in enumerate(engine.sql(f"DESCRIBE {view}").fetchall()[:-1], 1)
            ]
            rows = engine.sql(f"SELECT {', '.join([*texts, 'NULL'])} FROM {view}").fetchall()
            values = ", ".join(f"(r ->> {i})::{kind}" for i, (_, kind) in enumerate(columns))
            if db.pg.value("source", "SHOW server_encoding") == "SQL_ASCII":
                values = values.replace("(r ->>", "pg_temp.raw(r ->>")
                source.execute(
                    r"""CREATE OR REPLACE FUNCTION pg_temp.raw(t text) RETURNS text
                        RETURN CASE WHEN t LIKE '\\x%' THEN convert_from(t::bytea, 'SQL_ASCII') ELSE t END"""
                )
            source.execute(
                f"""SELECT md5(ROW({values.replace("%", "%%")})::text) FROM json_array_elements(%s) r ORDER BY 1""",
                [json.dumps(rows, ensure_ascii=False)],
            )
            found = source.fetchall()
            source.execute(
                f"SELECT md5(ROW({', '.join(name for name, _ in columns)})::text) FROM ONLY {table} ORDER BY 1"
            )
            assert found == source.fetchall(), (table, str(rows)[:2000])


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_duckdb_gives_the_sources_rows(pairs, path):
    case = Case(pairs, path)
    case.play("source", "both", "source")
    case.db.capture()
    case.play("source", "changes")
    case.db.capture()
    assert_has_rows(case.db, export(case.db))


def test_what_spark_cannot_read_is_text_in_the_files(db):
    db.source("CREATE TABLE t AS SELECT gen_random_uuid() AS id, '24:00'::time(3) AS at, ARRAY[localtime] AS more")
    db.capture()
    engine = export(db)
    assert changes(db, "t", 'typeof(id), typeof("at"), typeof(more)')[0] == ("VARCHAR", "VARCHAR", "VARCHAR[]")
    assert list(map(str, engine.sql("FROM public.t").types[:3])) == ["UUID", "TIME", "TIME[]"]
    assert_has_rows(db, engine)


def test_the_manuals_examples(db):
    db.source("CREATE TABLE orders (id int PRIMARY KEY, customer text); INSERT INTO orders VALUES (1, 'Ann')")
    db.capture()
    export(db)
    pages = "".join((TOP / "docs" / page).read_text() for page in ("arrow.md", "recipes.md"))
    code = "".join(re.findall(r"^```python\n(import.*?)^```", pages, flags=re.M | re.S))
    code = f"import os; os.chdir('{db.directory}')\n" + code.replace("yesterday 18:00", db.lsn())
    assert db.pg.run(sys.executable, "-c", code).count(b"Ann") == 3


def test_files_by_table_day_and_columns(db):
    db.source("""CREATE SCHEMA _s; CREATE TABLE _s."a/../é*" AS SELECT 1 AS id""")
    db.source("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')")
    db.capture()
    export(db)
    db.source("INSERT INTO t VALUES (2, 'b'); ALTER TABLE t ADD until date DEFAULT 'infinity', ADD n int DEFAULT 7")
    db.source("ALTER TABLE t RENAME v TO w; INSERT INTO t VALUES (3, 'c', '2027-01-01', 8)")
    db.capture()
    assert b"column until of table public.t" in db.pg.attempt(*command(db)).stderr
    assert_has_rows(db, export(db))
    lake = db.directory / "lake"
    assert {path.name for path in lake.iterdir()} == {"_staging", "_state.json", "public.t", "%5Fs.a%2F%2E%2E%2Fé%2A"}
    files = list(lake.glob(f"public.t/commit_day={datetime.now(timezone.utc).date()}/*"))
    assert len(files) == 4 and all(path.stat().st_mode & 0o777 == 0o600 for path in files)
    assert [op for (op,) in changes(db, "t", "_op")] == ["replace", "row", "insert", "alter", "alter", "insert"]
    assert "parquet-lake" in db.changecat("status", db.spool)


def test_a_view_never_gives_other_rows_than_the_sources(db):
    db.source("CREATE TABLE t (id int PRIMARY KEY, v int NOT NULL); INSERT INTO t VALUES (1, 1), (2, 2)")
    db.capture("--no-snapshot")
    db.source("DELETE FROM t WHERE id = 1")
    db.capture()
    with pytest.raises(duckdb.Error, match="lack some rows"):
        export(db).sql("FROM public.t").fetchall()
    db.changecat("resnapshot", "-dsource", "--table=t", db.spool)
    engine = export(db)
    db.source("UPDATE t SET v = 3; CREATE UNIQUE INDEX i ON t (v); ALTER TABLE t REPLICA IDENTITY USING INDEX i")
    db.capture()
    with pytest.raises(duckdb.Error, match="another key"):
        export(db).sql("FROM public.t").fetchall()
    with pytest.raises(duckdb.Error, match="make the views again"):
        engine.sql("FROM public.t").fetchall()
    db.source("SELECT pg_drop_replication_slot('s'); ALTER TABLE t RENAME TO u")
    db.capture("--reseed")
    assert_has_rows(db, export(db))


def test_views_follow_types_that_change_with_no_rewrite(db):
    db.source(
        """CREATE TABLE t (a timestamp PRIMARY KEY, b timestamptz, n numeric(5, 2), m numeric(5, 2), v varchar(3));
           INSERT INTO t VALUES ('2020-01-01', '2020-01-02', 1, 2, 'v'), ('infinity', '-infinity', 'NaN', 'NaN', '');
           INSERT INTO t VALUES ('2021-01-01')"""
    )
    db.capture()
    db.source(
        """ALTER TABLE t ALTER a TYPE timestamptz, ALTER b TYPE timestamp, ALTER n TYPE numeric,
           ALTER m TYPE numeric(9, 2), ALTER v TYPE text; DELETE FROM t WHERE v IS NULL"""
    )
    db.capture()
    engine = export(db)
    engine.execute("SET timezone = 'Asia/Tokyo'")
    assert [op for (op,) in changes(db, "t", "_op")].count("replace") == 1
    assert_has_rows(db, engine)


@pytest.mark.parametrize(
    "old, new, values",
    [
        ("numeric(2, 2)", "numeric", ["NaN", "0.5", "-0.5"]),
        ("numeric(2, 2)[]", "numeric[]", ["{0.5,NULL}", "{}"]),
        ("timestamptz", "timestamp", ["294000-01-01 00:00:00.123457", "infinity"]),
    ],
)
def test_a_view_finds_a_key_across_a_change_of_its_type(db, old, new, values):
    rows = ", ".join(f"('{value}', {stays})" for value in values for stays in (True, False))
    db.source(f"CREATE TABLE t (k {old}, stays bool, PRIMARY KEY (k, stays)); INSERT INTO t VALUES {rows}")
    db.capture()
    db.source(f"ALTER TABLE t ALTER k TYPE {new}; DELETE FROM t WHERE NOT stays")
    db.capture()
    assert_has_rows(db, export(db))


@pytest.mark.parametrize("old, new", [(r"\xff", "a"), ("a", r"\xff")])
def test_a_renamed_label_with_stray_bytes_stops_only_its_tables_view(pairs, old, new):
    db = pairs("SQL_ASCII")
    db.source(f"CREATE TYPE e AS ENUM (E'{old}'); CREATE TABLE t AS SELECT E'{old}'::e; CREATE TABLE other (id int)")
    db.capture()
    db.source(f"ALTER TYPE e RENAME VALUE E'{old}' TO E'{new}'")
    db.capture()
    engine = export(db)
    assert engine.sql("FROM public.other").fetchall() == []
    with pytest.raises(duckdb.Error, match="old form"):
        engine.sql("FROM public.t").fetchall()


def test_a_view_forgets_the_types_of_truncated_rows(db):
    db.source(
        """CREATE TYPE pair AS (x int, y int); CREATE TABLE t (k int PRIMARY KEY, n text, d int, f int, l int, p pair);
           INSERT INTO t VALUES (1, 'one', 1, 1, 1, '(1,2)')"""
    )
    db.capture()
    db.source(
        """TRUNCATE t; ALTER TABLE t ALTER k TYPE bigint, ALTER n TYPE bool USING NULL, ALTER d TYPE date USING NULL,
           ALTER f TYPE real, ALTER l TYPE int[] USING NULL; ALTER TYPE pair DROP ATTRIBUTE y"""
    )
    db.source("TRUNCATE t; INSERT INTO t VALUES (2, true, '2020-01-01', 0.5, '{2}', '(2)')")
    db.capture()
    engine = export(db)
    assert list(map(str, engine.sql("FROM public.t").types[:5])) == ["BIGINT", "BOOLEAN", "DATE", "FLOAT", "INTEGER[]"]
    assert_has_rows(db, engine)


def test_a_table_that_has_left_has_no_view(db):
    db.source("CREATE TABLE t AS SELECT 1 AS id; CREATE TABLE other (id int)")
    db.capture()
    db.pg.script("source", "ALTER TABLE t SET UNLOGGED; DROP TABLE t;")
    db.capture()
    assert export(db).sql("SELECT view_name FROM duckdb_views() WHERE NOT internal").fetchall() == [("other",)]


def test_views_follow_renamed_labels(db):
    db.source(
        """CREATE TYPE e AS ENUM ('a', 'it''s', 'c'); CREATE DOMAIN d AS e;
           CREATE TABLE t (k e PRIMARY KEY, list e[], d d); CREATE TABLE keyless AS SELECT 'a'::e;
           ALTER TABLE keyless REPLICA IDENTITY FULL;
           INSERT INTO t VALUES ('a', '{a,NULL,c}', 'a'), ('it''s', '{}', NULL)"""
    )
    db.capture()
    db.source("ALTER TABLE t ADD added e DEFAULT 'a'; INSERT INTO keyless VALUES ('a')")
    rename = "ALTER TYPE e RENAME VALUE '{}' TO '{}'".format
    db.source(f"""{rename('a', 'x')}; {rename("it''s", 'a')}; {rename('x', "it''s")}""")
    db.capture()
    assert_has_rows(db, export(db))
    db.source("UPDATE t SET d = 'c' WHERE k = 'a'; DELETE FROM keyless WHERE ctid = '(0,1)'")
    db.capture()
    assert_has_rows(db, export(db))


@pytest.mark.parametrize("format", [1, 2])
def test_a_renamed_label_under_domains(db, format):
    if format == 1:
        db.create_slot()
    db.source(
        """CREATE TYPE e AS ENUM ('a'); CREATE DOMAIN one AS e; CREATE DOMAIN two AS one; CREATE DOMAIN many AS e[];
           ALTER DOMAIN one SET DEFAULT NULL::two::e;
           CREATE TABLE t AS SELECT 'a'::two; CREATE TABLE lists AS SELECT '{a}'::many"""
    )
    if format == 2:
        db.capture()
    db.source("ALTER TYPE e RENAME VALUE 'a' TO 'b'")
    db.spool = db.receive() if format == 1 else db.capture()
    assert_has_rows(db, export(db))


@pytest.mark.parametrize(
    "kind, value, ddl",
    [
        ("pair", "(1,a)", "ALTER TYPE e RENAME VALUE 'a' TO 'b'"),
        ("pair[]", '{"(1,a)"}', "ALTER TYPE pair DROP ATTRIBUTE n"),
        ("e[]", "{{a}}", "ALTER TYPE e RENAME VALUE 'a' TO 'b'"),
        ("int", "-1", "ALTER TABLE t ALTER v TYPE oid"),
        ("numeric(2, 2)[]", "{NaN}", "ALTER TABLE t ALTER v TYPE numeric[]"),
        ("cidr", "10.0.0.1/32", "ALTER TABLE t ALTER v TYPE inet"),
    ],
)
def test_a_view_fails_where_text_has_a_types_old_form(db, kind, value, ddl):
    db.source("CREATE TYPE e AS ENUM ('a'); CREATE TYPE pair AS (n int, e e); CREATE TABLE other AS SELECT 1 AS id")
    db.source(f"CREATE TABLE t AS SELECT '{value}'::{kind} AS v")
    db.capture()
    db.source("ALTER TYPE e ADD VALUE 'z'; ALTER TYPE pair RENAME ATTRIBUTE e TO f")
    db.capture()
    assert_has_rows(db, export(db))
    db.source(ddl)
    db.capture()
    engine = export(db)
    assert len(engine.sql("FROM public.other").fetchall()) == 1
    with pytest.raises(duckdb.Error, match="old form; run changecat resnapshot"):
        engine.sql("FROM public.t").fetchall()
    db.changecat("resnapshot", "-dsource", "--table=t", db.spool)
    assert_has_rows(db, export(db))


def test_each_change_is_written_once_across_kills(db, seed):
    r = random.Random(seed)
    db.pg.run("pgbench", "-iq", "-Idtp", "source")
    db.source("INSERT INTO pgbench_accounts SELECT i, 1, 0 FROM generate_series(1, 100) i")
    db.source("INSERT INTO pgbench_branches VALUES (1, 0)")
    capture = db.start_capture("--seal-size=64kB")
    load = db.pg.spawn("pgbench", "-n", "-R200", "-T600", "source")
    lake = db.directory / "lake"
    for _ in range(10):
        before = len(list(lake.glob("*/*/*")))
        process = db.pg.spawn(*command(db, "--follow", "--every=0.02"))
        wait_for(lambda: len(list(lake.glob("*/*/*"))) > before)
        time.sleep(r.uniform(0, 0.1))
        assert process.poll() is None
        process.kill()
        process.wait()
        db.changecat("prune", "--discard", "--before=now", db.spool)
    process = db.pg.spawn(*command(db, "--follow"))
    wait_for(lambda: db.lines("status", db.spool)[0]["consumers"][0]["running"])
    with pytest.raises(CommandFailed, match="another process"):
        db.pg.run(*command(db))
    load.kill()
    stop(process)
    stop(capture)
    db.capture()
    assert_has_rows(db, export(db))
    inserted = [row for row in changes(db, "pgbench_history", "_op, _xid") if row[0] == "insert"]
    assert len(inserted) == len(set(inserted)) == db.pg.value("source", "SELECT count(*) FROM pgbench_history") > 0
    assert not list((lake / "_staging").iterdir())


def test_a_folder_keeps_to_its_input(db):
    db.source("CREATE TABLE t AS SELECT 1 AS id")
    db.capture()
    export(db, "--table=t")
    with pytest.raises(CommandFailed, match="another selection: --table 't'"):
        export(db)
    db.source("INSERT INTO t VALUES (2)")
    db.changecat("forget", "--consumer=parquet-lake", db.capture())
    db.source("INSERT INTO t VALUES (3)")
    db.changecat("prune", "--discard", "--before", db.lsn(), db.spool)
    db.capture()
    with pytest.raises(CommandFailed, match="gap|pruned"):
        export(db, "--table=t")
    db.spool = db.directory / "other"
    db.changecat("capture", "-dtarget", "-Sother", "--create-slot", "-Enow", "-D", db.spool)
    with pytest.raises(CommandFailed, match="another database"):
        export(db, "--table=t")
    (db.directory / "lake" / "_state.json").unlink()
    with pytest.raises(CommandFailed, match="has other files"):
        export(db)
