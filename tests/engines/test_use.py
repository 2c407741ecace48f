"""Parquet folders as an operator runs them: with gaps, awkward names and mistakes."""

import sys

import pytest

import changefile
from tests.engines.test_parquet import assert_has_rows, command, duckdb, export


def begin(db):
    db.source("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1); CREATE TABLE gone AS SELECT 1 AS id")
    db.capture()
    return export(db)


def commit(db, query):
    db.source(query)
    db.capture()
    return db.lsn()


@pytest.mark.parametrize("is_discarded", [False, True])
def test_a_view_fails_after_a_start_that_passes_over_changes(db, is_discarded):
    earlier = begin(db)
    start = commit(db, "DELETE FROM t")
    commit(db, "INSERT INTO t VALUES (2); CREATE TABLE new AS SELECT 3 AS id")
    if is_discarded:
        db.changecat("forget", "--consumer=parquet-lake", db.spool)
        db.changecat("prune", "--discard", "--before", start, db.spool)
    assert b"warning: the files lack changes" in db.pg.attempt(*command(db, "--start", start)).stderr
    for engine in (earlier, export(db)):
        with pytest.raises(duckdb.Error, match="have a gap"):
            engine.sql("FROM public.t").fetchall()
    assert engine.sql("SELECT id FROM public.new").fetchall() == [(3,)]
    db.changecat("resnapshot", "-dsource", "--table=t,gone", db.spool)
    assert_has_rows(db, export(db))


def test_a_start_that_passes_over_nothing_is_no_gap(db):
    before = db.now()
    begin(db)
    for number, start in enumerate([before, db.lsn()], 2):
        commit(db, f"INSERT INTO t VALUES ({number})")
        export(db, "--start", start)
    db.changecat("prune", "--before=now", db.spool)
    commit(db, "DELETE FROM t WHERE id = 1")
    assert_has_rows(db, export(db))


def test_a_table_that_was_dropped_in_folded_history_shows_no_rows(db):
    begin(db)
    commit(db, "DROP TABLE gone; UPDATE t SET id = 2")
    db.changecat("forget", "--consumer=parquet-lake", db.spool)
    db.changecat("prune", "--before=now", db.spool)
    assert_has_rows(db, engine := export(db))
    with pytest.raises(duckdb.Error, match="changed or gone"):
        engine.sql("FROM public.gone").fetchall()


def test_schemas_with_the_names_of_duckdbs_databases(db):
    schemas = ["shop", "temp", "system", "main", '''"it's.a ""b"""''']
    commit(db, "".join(f"CREATE SCHEMA {s}; CREATE TABLE {s}.t AS SELECT {i} AS id;" for i, s in enumerate(schemas)))
    db.pg.run(*command(db))
    with duckdb.connect(db.directory / "shop.duckdb") as engine:
        engine.execute("CREATE SCHEMA mine; USE mine;" + changefile.views(db.directory / "lake"))
        assert engine.sql("SELECT current_schema()").fetchall() == [("mine",)]
        for number, schema in enumerate(schemas):
            assert engine.sql(f"SELECT id FROM shop.{schema}.t").fetchall() == [(number,)]


def test_odd_folders_and_damaged_files(db):
    commit(db, "CREATE TABLE t AS SELECT 1 AS id")
    here = ("env", "-C", db.directory, sys.executable, "-m", "changefile")
    for folder, said in [("nowhere://lake", b"is a URL"), (db.batches()[0], b"is not a folder")]:
        done = db.pg.attempt(*here, "parquet", "spool", folder)
        assert done.returncode == 2 and said in done.stderr
    db.pg.run(*here, "parquet", "spool", "lake:1")
    [file] = db.directory.glob("lake:1/*/*/*.parquet")
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(changefile.Error, match=f"{file.name}. is damaged"):
        changefile.views(db.directory / "lake:1")
