"""Targets that several tables share, and targets that have been through pg_dump."""

import re

import pytest

MERGE = ("--map", "a.*=c.*", "--map", "b.*=c.*")


def ids(db, table="c.t"):
    return [number for (number,) in db.target(f"SELECT id FROM {table} ORDER BY 1")]


@pytest.fixture
def tenants(db):
    for number, schema in enumerate("ab", 1):
        db.source(
            f"""CREATE SCHEMA {schema}; CREATE TABLE {schema}.t (id int PRIMARY KEY, v int);
                INSERT INTO {schema}.t VALUES ({number}, {number})"""
        )
    return db


@pytest.mark.parametrize("maps", [MERGE, ["--map=*.*=c.*"], ["--map=t=c.t"], ["--map=b.*=c.*", "--map=a.t=c.t"]])
@pytest.mark.parametrize("change", ["TRUNCATE a.t", "TRUNCATE b.t", "ALTER TABLE a.t ALTER v TYPE int USING v + 1"])
def test_emptying_spares_a_merged_table(tenants, maps, change):
    db = tenants
    db.apply("--sync-schema", *maps, db.capture())
    db.source(change)
    for resolution in ("error", "replace"):
        errors = db.refused_apply("--sync-schema", f"--on-conflict={resolution}", *maps, db.capture())
        assert "conflict table_shared" in errors and ids(db) == [1, 2]
    db.target(f"DELETE FROM c.t WHERE id = {2 if 'b.t' in change else 1}")
    db.apply("--sync-schema", "--on-conflict=skip", *maps, db.spool)
    assert db.target("TABLE c.t ORDER BY 1") == db.source("TABLE a.t UNION ALL TABLE b.t ORDER BY 1")


def test_a_table_that_was_never_seen_may_share(tenants):
    db = tenants
    db.target("CREATE SCHEMA c; CREATE TABLE c.t AS SELECT i AS id, i AS v FROM generate_series(1, 2) i")
    db.capture("--no-snapshot")
    db.source("TRUNCATE a.t")
    db.target(re.search("UPDATE changefile.*", db.refused_apply(*MERGE, db.capture()))[0])
    assert ids(db) == [1, 2]


def test_a_table_that_stays_where_another_goes(tenants):
    db = tenants
    db.apply("--sync-schema", "--map=a.*=b.*", db.capture())
    db.source("TRUNCATE a.t")
    assert "table_shared" in db.refused_apply("--map=a.*=b.*", db.capture()) and ids(db, "b.t") == [1, 2]


def test_tables_of_merged_schemas_that_do_not_meet(tenants):
    db = tenants
    db.source("ALTER TABLE b.t RENAME TO u")
    db.apply("--sync-schema", *MERGE, db.capture())
    db.source("TRUNCATE a.t")
    db.apply(*MERGE, db.capture())
    assert (ids(db), ids(db, "c.u")) == ([], [2])


def test_ddl_spares_a_merged_table(tenants):
    db = tenants
    follow = ("--sync-schema", "--allow-drop", *MERGE)
    db.apply(*follow, db.capture())
    db.source("ALTER TABLE a.t DROP v")
    db.apply(*follow, db.capture())
    db.source("ALTER TABLE a.t RENAME TO u; INSERT INTO a.u VALUES (3)")
    assert "move its rows there from c.t" in db.refused_apply(*follow, db.capture())
    db.target("CREATE TABLE c.u AS SELECT id FROM c.t WHERE id = 1; DELETE FROM c.t WHERE id = 1")
    db.source("CREATE TABLE a.t (id int PRIMARY KEY); INSERT INTO a.t VALUES (4)")
    db.source("DROP TABLE a.t")
    db.apply(*follow, db.capture())
    assert db.target("TABLE c.t ORDER BY 1") == [(2, 2), (4, None)] and ids(db, "c.u") == [1, 3]


def test_two_sources_in_one_table(db):
    db.new_database("other")
    other = ("capture", "-dother", "-So", "--create-slot", "--no-snapshot", "-Enow", "-D", db.directory / "other")
    for database in ("source", "other", "target"):
        db.pg.rows(database, "CREATE TABLE t (id int PRIMARY KEY)")
    db.changecat(*other)
    db.apply(db.capture())
    db.pg.rows("other", "INSERT INTO t VALUES (2)")
    db.changecat(*other)
    db.apply(db.directory / "other")
    db.source("INSERT INTO t VALUES (1); TRUNCATE t")
    errors = db.refused_apply(db.capture())
    assert ids(db, "t") == [2]
    db.target(re.search("DELETE FROM changefile.*", errors)[0])
    db.apply(db.spool)
    db.assert_equal()


def restore(db):
    dump = db.pg.run("pg_dump", "target")
    db.new_database("target")
    db.pg.script("target", dump)


def as_first_released(db):
    db.target(
        """ALTER TABLE changefile.tables DROP target_names, DROP stamp; DROP INDEX changefile.tables_target;
           ALTER TABLE changefile.positions DROP began_with_snapshot, DROP has_whole_schema"""
    )


@pytest.mark.parametrize("steps", [[restore], [as_first_released, restore], [as_first_released], [restore, restore]])
def test_a_restored_target_keeps_its_columns(db, steps):
    db.source("CREATE TABLE t (id int PRIMARY KEY, x text, a text, kept text, b text)")
    db.source("INSERT INTO t VALUES (1, 'x', 'A', 'K', 'B')")
    db.capture()
    db.source("ALTER TABLE t DROP x")
    db.apply("--sync-schema", "--allow-drop", db.capture())
    db.source("ALTER TABLE t DROP kept")
    db.apply("--sync-schema", db.capture())
    for step in steps:
        step(db)
    db.source("ALTER TABLE t ADD kept text; ALTER TABLE t RENAME b TO c; INSERT INTO t VALUES (2, 'A2', 'B2', 'new')")
    db.apply("--sync-schema", db.capture())
    db.assert_has_source_rows()
    assert "K" in db.target("TABLE t ORDER BY id")[0]


@pytest.mark.parametrize("steps", [[restore], [as_first_released]])
def test_names_that_are_swapped_by_hand(db, steps):
    swap = "ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME x TO b"
    db.both("CREATE TABLE t (id int PRIMARY KEY, gap int, a text, b text); ALTER TABLE t DROP gap")
    db.source("INSERT INTO t VALUES (1, 'A', 'B')")
    db.apply(db.capture())
    db.source(f"{swap}; INSERT INTO t VALUES (2, 'A', 'B')")
    for step in steps:
        assert "differs on the target" in db.refused_apply(db.capture())
        step(db)
    if restore in steps:
        assert "differs on the target" in db.refused_apply(db.spool)
    db.target(swap)
    db.apply(db.spool)
    db.assert_equal()


@pytest.mark.parametrize("change", ["ADD w int DEFAULT 7", "RENAME v TO w", "ALTER v TYPE numeric(3, 1)"])
def test_a_merged_tables_columns_are_not_one_tables_to_change(tenants, change):
    db = tenants
    db.apply("--sync-schema", *MERGE, db.capture())
    db.source("DELETE FROM b.t")
    db.source(f"ALTER TABLE b.t {change}" + ("" if "TYPE" in change else f"; ALTER TABLE a.t {change}"))
    assert "holds the rows of other tables too" in db.refused_apply("--sync-schema", *MERGE, db.capture())
    db.target(f"ALTER TABLE c.t {change}")
    db.apply("--sync-schema", *MERGE, db.spool)
    assert db.target("TABLE c.t ORDER BY 1") == db.source("TABLE a.t UNION ALL TABLE b.t ORDER BY 1")


def test_a_snapshot_spares_another_sources_rows(db):
    db.new_database("other")
    for number, database in enumerate(("source", "other"), 1):
        db.pg.rows(database, f"CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES ({number})")
    db.apply("--sync-schema", db.capture())
    db.changecat("capture", "-dother", "-So", "--create-slot", "-Enow", "-D", db.directory / "other")
    assert "table_shared" in db.refused_apply("--on-conflict=replace", db.directory / "other")
    db.apply("--on-conflict=skip", db.directory / "other")
    assert ids(db, "t") == [1, 2]
    db.source("ALTER TABLE t RENAME TO u")
    assert "holds the rows of other tables" in db.refused_apply("--sync-schema", db.capture())
    db.pg.rows("other", "DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY)")
    db.changecat("capture", "-dother", "-Enow", "-D", db.directory / "other")
    db.apply("--sync-schema", "--allow-drop", db.directory / "other")
    assert 1 in ids(db, "t")
