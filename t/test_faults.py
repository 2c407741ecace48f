"""One fault at a time in each file operation and allocation. Running the command again must give the right result."""

import itertools
import shutil
import subprocess
from pathlib import Path

import pytest

KINDS = ["io", "power", "torn", "alloc"]


@pytest.fixture(scope="module")
def shim(tmp_path_factory):
    library = tmp_path_factory.mktemp("shim") / "faults.so"
    source = Path(__file__).parent.parent / "test" / "faults.c"
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library, source], check=True)
    return library


@pytest.fixture
def faults(db, shim, long, record_property):
    """Runs the command with a fault in each place in turn, until a run meets none."""

    def run(kind, command, before):
        mark = db.directory / "mark"
        stride = 7 if kind == "alloc" and not long else 1
        for count, place in enumerate(itertools.count(1, stride)):
            before()
            mark.unlink(missing_ok=True)
            fault = {
                "FAULT_KIND": kind,
                "FAULT_AT": str(place),
                "FAULT_MARK": str(mark),
                "FAULT_DIRECTORY": str(db.spool),
            }
            done = db.pg.attempt("changecat", *command, LD_PRELOAD=str(shim), **fault)
            if not mark.exists():
                assert done.returncode == 0 and count > 1, done.stderr
                record_property("faults", count)
                return
            expected = (99,) if kind in ("power", "torn") else (0, 1, 3)
            assert done.returncode in expected and (done.returncode not in (1, 3) or b"error: " in done.stderr), place
            yield place, done

    return run


@pytest.fixture
def table(db):
    db.source("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (0, 'before')")
    return db


def drop_slots(db):
    db.await_idle_slots()
    db.source("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")


def stored_ids(db, source):
    return [change["new"]["id"] for change in db.changes("--op=insert,replace", source) if "new" in change]


def source_ids(db):
    return [number for (number,) in db.source("SELECT id FROM t ORDER BY id")]


@pytest.mark.parametrize("kind", KINDS)
def test_beginning_a_spool(table, faults, kind):
    def start_over():
        drop_slots(table)
        shutil.rmtree(table.spool, ignore_errors=True)
        table.spool.mkdir()

    for place, _ in faults(kind, table.capture_command("--endpos=now"), start_over):
        table.source("INSERT INTO t SELECT max(id) + 1 FROM t")
        assert stored_ids(table, table.capture()) == source_ids(table), place


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("options", [[], ["--seal-size=1"]])
def test_going_on_with_a_spool(table, faults, kind, options):
    def add_transactions():
        table.changecat("prune", "--before", table.lsn(), table.capture())
        for _ in range(2):
            table.source("INSERT INTO t SELECT max(id) + 1, 'more' FROM t")

    for place, _ in faults(kind, table.capture_command("--endpos=now", *options), add_transactions):
        assert sorted(stored_ids(table, table.capture(*options))) == source_ids(table), place
        assert "repeated" not in table.changecat("verify", table.spool)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("options", [[], ["--discard"]])
def test_prune(table, faults, kind, options):
    ends = []
    for number in range(1, 5):
        table.source(f"INSERT INTO t VALUES ({number}, 'more')")
        ends.append(table.lines("info", table.capture())[0]["end_lsn"])
    table.changecat("prune", "--before", ends[1], table.spool)
    whole = shutil.copytree(table.spool, table.directory / "whole")
    command = ("prune", "--before", ends[2], *options, table.spool)

    def restore():
        shutil.rmtree(table.spool)
        shutil.copytree(whole, table.spool)

    for place, _ in faults(kind, command, restore):
        table.changecat("verify", table.spool)
        table.changecat(*command)
        assert sorted(stored_ids(table, table.spool)) == ([4] if options else [0, 1, 2, 3, 4]), place
        assert [file.name for file in table.batches()] == ["0000000003.base.chg", "0000000004.chg"], place


def test_apply(table, faults):
    table.source("CREATE TABLE bare (n int); ALTER TABLE bare REPLICA IDENTITY FULL")
    table.capture()
    table.source("INSERT INTO t VALUES (1, 'one'); INSERT INTO bare VALUES (1), (1)")
    table.source("UPDATE t SET id = id + 5; DELETE FROM t WHERE id = 5; ALTER TABLE t ADD c int DEFAULT 2")
    table.source("INSERT INTO bare VALUES (2); UPDATE bare SET n = 3 WHERE n = 2")
    command = ("apply", "-dtarget", "--sync-schema", table.capture())
    expected = table.pg.contents("source")

    def empty_target():
        table.target("DROP SCHEMA IF EXISTS changefile CASCADE; DROP TABLE IF EXISTS t, bare")

    for place, done in faults("alloc", command, empty_target):
        assert done.returncode != 0 or table.pg.contents("target") == expected, place
        table.changecat(*command)
        assert table.pg.contents("target") == expected, place


@pytest.mark.parametrize("kind", ["io", "alloc"])
@pytest.mark.parametrize(
    "command", [["compact", "--memory=10kB"], ["undo", "--op=delete"], ["recover"]], ids=lambda c: c[0]
)
def test_file_tools_leave_all_or_nothing(table, faults, kind, command):
    table.capture()
    table.source("INSERT INTO t SELECT i, md5(i::text) FROM generate_series(1, 300) i")
    table.source("DELETE FROM t WHERE id % 2 = 0")
    arguments = (*command, "-o", table.stream, table.capture())
    table.changecat(*arguments)
    expected = table.changes(table.stream)
    for place, done in faults(kind, arguments, lambda: table.stream.unlink(missing_ok=True)):
        assert table.changes(table.stream) == expected if table.stream.exists() else done.returncode != 0, place
        assert {path.name for path in table.directory.iterdir()} <= {"spool", "mark", table.stream.name}, place
