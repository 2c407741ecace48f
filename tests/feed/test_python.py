"""The Python package, as far as it needs no other."""

import ctypes
import subprocess
import sys
import tracemalloc
from datetime import date, datetime, time, timezone
from decimal import Decimal
from uuid import UUID

import pytest

import changefile
from changefile import library, reading
from tests.end_to_end.test_install import needs_git, shell
from tests.harness import TOP

VALUES = [
    ("bool", "f", False),
    ("int8", "-9223372036854775808", -(2**63)),
    ("float4", "-0.5", -0.5),
    ("float8", "-Infinity", float("-inf")),
    ("numeric", "-1.50", Decimal("-1.50")),
    ("numeric", "1" * 50, Decimal("1" * 50)),
    ("text", "é", "é"),
    ("text", "", ""),
    ("bytea", "\\x00ff", b"\0\xff"),
    ("uuid", "0" * 31 + "7", UUID(int=7)),
    ("date", "1999-12-31", date(1999, 12, 31)),
    ("date", "infinity", "infinity"),
    ("time", "23:59:59.999999", time.max),
    ("time", "24:00", "24:00:00"),
    ("timestamp", "0001-01-01", datetime.min),
    ("timestamp", "0001-01-01 BC", "0001-01-01 00:00:00 BC"),
    ("timestamptz", "2027-01-02 03:00+01", datetime(2027, 1, 2, 2, tzinfo=timezone.utc)),
    ("interval", "1 mon", "1 mon"),
    ("jsonb", "[1.10]", "[1.10]"),
]


@pytest.mark.parametrize("encoding", ["UTF8", "LATIN1"])
def test_values(pairs, encoding):
    db = pairs(encoding)
    columns = ", ".join(f"'{text}'::{kind} AS é{i}" for i, (kind, text, _) in enumerate(VALUES))
    db.source(f"CREATE TABLE t AS SELECT {columns}")
    replace, row = changefile.read(db.capture())
    assert (replace.op, row.op, row.transaction.is_snapshot) == ("replace", "row", True)
    assert repr(row.new) == repr({f"é{i}": value for i, (_, _, value) in enumerate(VALUES)})


def test_changes_and_selectors(db):
    db.source("CREATE TABLE t (id int PRIMARY KEY, big text); ALTER TABLE t ALTER big SET STORAGE EXTERNAL")
    db.source("CREATE TABLE other (id int); INSERT INTO t VALUES (1, repeat('x', 9000))")
    db.capture("--no-snapshot")
    before = datetime.now()
    xid = db.commit("UPDATE t SET id = 2; INSERT INTO other VALUES (1); SELECT pg_logical_emit_message(true, 'p', 'c')")
    db.source("ALTER TABLE t RENAME big TO large; UPDATE t SET large = NULL; DELETE FROM t; DROP TABLE other")
    changes = list(changefile.read(db.capture()))
    assert [(c.op, c.table, c.old, c.new) for c in changes] == [
        ("update", "t", {"id": 1}, {"id": 2, "big": changefile.UNCHANGED}),
        ("insert", "other", None, {"id": 1}),
        ("message", None, None, {"prefix": "p", "content": b"c"}),
        ("update", "t", None, {"id": 2, "large": None}),
        ("delete", "t", {"id": 2}, None),
        ("drop", "other", None, None),
    ]
    first = changes[0].transaction
    assert first.xid == xid and first.time > before.astimezone()
    assert list(changefile.read(db.spool, start=first.position)) == changes[3:]
    assert list(changefile.read([db.spool], ["t"], start=before, where={"id": 1}, op="update", xid=xid)) == changes[:1]
    with pytest.warns(UserWarning, match="nope"):
        assert not list(changefile.read(db.spool, table="nope"))
    with pytest.raises(changefile.Error, match="missing"):
        list(changefile.read(db.directory / "missing"))


def test_a_gap_is_an_error_unless_the_selection_takes_all_of_its_reseed(db):
    db.source("CREATE TABLE t (id int PRIMARY KEY)")
    db.capture()
    db.source("SELECT pg_drop_replication_slot('s'); INSERT INTO t VALUES (1)")
    db.capture("--reseed")
    db.source("INSERT INTO t VALUES (2)")
    assert [c.op for c in changefile.read(db.capture())] == ["replace", "replace", "row", "insert"]
    for selection in (dict(op="insert"), dict(where={"id": 2})):
        with pytest.raises(changefile.Error, match="has a gap") as caught:
            list(changefile.read(db.spool, **selection))
        start = caught.value.hint.split()[3]
        assert [c.new for c in changefile.read(db.spool, start=start, **selection)] == [{"id": 2}]


def test_a_stream_lasts_as_long_as_its_capsule():
    changes = changefile.read(TOP / "tests/golden/format-1/good/latin1.chg")
    held = changes.__arrow_c_stream__()
    changes.__arrow_c_stream__()
    last = changes.__arrow_c_stream__()
    assert set(reading.exported) >= {held, last}
    del held
    count = len(reading.exported)
    reading.release_unused_streams()
    assert len(reading.exported) == count - 1


def test_iterating_forgets_dropped_tables(db):
    db.capture()
    for _ in range(40):
        db.source(f"CREATE TABLE t AS SELECT {', '.join(f'1 AS c{i:060}' for i in range(300))}; DROP TABLE t")
    changes = changefile.read(db.capture())
    tracemalloc.start()
    sizes = [tracemalloc.get_traced_memory()[0] for change in changes if change.op == "drop"]
    tracemalloc.stop()
    assert len(sizes) == 40 and sizes[-1] - sizes[0] < 100_000


def test_following(db):
    db.source("CREATE TABLE t (id int PRIMARY KEY)")
    db.start_capture()
    changes = iter(changefile.read(db.spool, op="insert", follow=True))
    for number in (1, 2):
        db.source(f"INSERT INTO t VALUES ({number})")
        assert next(changes).new == {"id": number}


def test_parquet_without_pyarrow(tmp_path):
    command = [
        sys.executable,
        "-S",
        "-m",
        "changefile",
        "parquet",
        TOP / "tests/golden/format-1/good/latin1.chg",
        tmp_path,
    ]
    assert "needs pyarrow" in subprocess.run(command, capture_output=True, text=True).stderr


@needs_git
def test_pip_installs_it(tmp_path):
    golden = TOP / "tests/golden/format-1/good/latin1.chg"
    check = (
        f"""/usr/bin/python3 -c 'import changefile; print(list(changefile.read("{golden}")), changefile.__file__)'"""
    )
    # The first builds from nothing, and the second takes what the checkout has built.
    for number, source in enumerate([f"git+file://{TOP}", f"{TOP}/python"]):
        install = f"/usr/bin/python3 -m pip install -q --no-index --no-cache-dir --target site{number} {source}"
        quickly = {} if number else {"CFLAGS": "-O0"}
        printed = shell(f"{install}; {check}", tmp_path, PYTHONPATH=f"site{number}", **quickly)
        assert "crème" in printed and f"site{number}" in printed


def test_an_export_that_has_failed_does_not_go_on(db):
    db.source("CREATE TABLE t (id int PRIMARY KEY)")
    db.capture()
    xid = db.commit("INSERT INTO t VALUES (1)")
    db.changecat("undo", "--xid", xid, "-o", patch := db.directory / "patch.chg", db.capture())
    options = library.ExportOptions(library.c_input([patch], []))
    export = library.call(library.lib.cf_export_open, ctypes.byref(options))
    for _ in range(3):
        with pytest.raises(changefile.Error, match="a patch has no position"):
            library.call(library.lib.cf_export_next, export, ctypes.byref(library.Batch()))
    library.lib.cf_export_close(export)


def test_an_update_that_names_no_row_leaves_its_table_stale(db):
    db.source("CREATE TABLE t AS SELECT 1 AS v")
    db.create_slot()
    db.source("INSERT INTO t VALUES (2); DELETE FROM t WHERE v = 1")
    assert [change.op for change in changefile.read(db.receive(), table="t")] == ["insert", "stale", "delete"]
