"""The Python package, given what a program naturally has in hand."""

import sys
from datetime import timedelta

import pytest

import changefile


def test_where_takes_pythons_values(db):
    db.source(
        r"""CREATE TABLE t (id int, name text, data bytea, span interval, paid bool);
            INSERT INTO t VALUES (1, NULL, '\x00ff', '-0.5 s', true), (2, 'None', '', '26 h', false);
            INSERT INTO t VALUES (3, 'Null'), (4, '''a'''), (5, 'a'), (6, '')"""
    )
    db.capture()
    names = [None, "None", "Null", "'a'", "a", ""]
    cases = [({"name": name}, number) for number, name in enumerate(names, 1)]
    cases += [({"data": b"\0\xff"}, 1), ({"span": timedelta(seconds=-0.5)}, 1), ({"span": timedelta(hours=26)}, 2)]
    for where, number in cases + [({"paid": False}, 2), ({"id": 4}, 4), ("id=5", 5)]:
        assert [c.new["id"] for c in changefile.read(db.spool, where=where) if c.new] == [number], where
    with pytest.raises(changefile.Error, match="one value"):
        changefile.read(db.spool, where={"name": ["a", "b"]})


def test_a_table_that_is_renamed_out_of_the_selection_says_so(db):
    db.capture()
    db.source("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    db.source("ALTER TABLE t RENAME TO u; INSERT INTO u VALUES (2)")
    assert [(c.op, c.table) for c in changefile.read(db.capture(), "t")] == [("insert", "t"), ("stale", "u")]


@pytest.mark.parametrize("name", ["input", "table", "op", "xid", "origin", "role", "application"])
def test_an_empty_list_does_not_stand_for_all(name):
    with pytest.raises(changefile.Error, match=name):
        changefile.read(**{"input": "spool", name: iter([])})


def test_an_export_without_pyarrow_leaves_nothing_behind(db):
    done = db.pg.attempt(sys.executable, "-S", "-m", "changefile", "parquet", db.capture(), db.directory / "lake")
    assert b"needs pyarrow" in done.stderr and not (db.directory / "lake").exists()
    assert not db.lines("status", db.spool)[0]["consumers"]


@pytest.mark.parametrize("plugin", ["pgrepack_fmt", "pgoutput"])
@pytest.mark.parametrize(
    "name, leaving",
    [
        ("part", "ALTER TABLE part RENAME TO piece"),
        ("whole", "ALTER TABLE whole DETACH PARTITION part"),
        ("public.part", "ALTER TABLE part SET SCHEMA other"),
    ],
)
def test_a_file_is_read_in_which_a_table_leaves_the_selection(db, plugin, name, leaving):
    db.source(
        """CREATE TABLE whole (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE SCHEMA other;
           CREATE TABLE part PARTITION OF whole DEFAULT; INSERT INTO whole VALUES (1)"""
    )
    db.capture(f"--plugin={plugin}")
    db.source(leaving)
    db.capture()
    assert "stale" in [change.op for change in changefile.read(db.spool, name)]
