"""One fault at a time in each file operation and allocation. Running the command again must give the right result."""

import itertools
import re
import shutil
import subprocess

import psycopg2.extras
import pytest

from tests.harness import TOP
from tests.harness.cluster import Cluster, wait_for

KINDS = ["io", "power", "torn", "alloc"]
POWER_LOST = 99

# The operations that fail as on a full disk. Only prune --discard, which makes room and tries again, survives that.
FULL_DISK = ("write", "link")

# Every other failure ends the command with status 3. These, by the function they happen in, leave its result right.
SURVIVED = {
    "alloc": "plan_share",  # with no memory for a plan, apply takes the changes in their order
    "io": "file_temporary",  # a name that cannot be removed stays behind in TMPDIR
}


def operation_in(mark):
    return mark.read_text().partition("\n")[0]


def callers_in(mark):
    places = [hex(int(after, 16) - 1) for after in re.findall(r"changecat\(\+(0x\w+)\)", mark.read_text())]
    return subprocess.check_output(["addr2line", "-fie", shutil.which("changecat"), *places], text=True).split("\n")[
        ::2
    ]


@pytest.fixture(scope="module")
def shim(tmp_path_factory):
    library = tmp_path_factory.mktemp("shim") / "faults.so"
    source = TOP / "tests" / "harness" / "faults.c"
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library, source], check=True)
    return library


@pytest.fixture
def faults(db, shim, long, tmp_path, record_property):
    """Runs the command with a fault in each place in turn, until a run meets none."""

    def run(kind, command, before, attempt=db.pg.attempt, makes_room=False):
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
                "TMPDIR": str(tmp_path),
            }
            done = attempt("changecat", *command, LD_PRELOAD=str(shim), **fault)
            if not mark.exists():
                assert done.returncode == 0 and count > 1, done.stderr
                record_property("faults", count)
                return
            if kind in ("power", "torn"):
                assert done.returncode == POWER_LOST, place
            elif done.returncode == 0:
                assert SURVIVED[kind] in callers_in(mark) or makes_room and operation_in(mark) in FULL_DISK, place
            else:
                assert done.returncode == 3 and b"error: " in done.stderr, (place, done.stderr, callers_in(mark))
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


def test_a_fault_after_waiting_for_the_slot_is_no_lost_connection(table, faults):
    def refusals():
        return table.pg.log.read_bytes().count(b'slot "s" is active for PID')

    def attempt_while_slot_is_held(*command, **environment):
        table.await_idle_slots()
        holder = psycopg2.connect(
            table.pg.address("source"), connection_factory=psycopg2.extras.LogicalReplicationConnection
        )
        holder.cursor().start_replication("s")
        before = refusals()
        process = table.pg.spawn(*command, env=table.pg.env | environment, stderr=subprocess.PIPE)
        wait_for(lambda: process.poll() is not None or refusals() > before)
        holder.close()
        waits.append(refusals() > before)
        errors = process.communicate(timeout=60)[1]
        return subprocess.CompletedProcess(command, process.returncode, b"", errors)

    def add_transaction():
        table.source("INSERT INTO t SELECT max(id) + 1, 'more' FROM t")

    waits = []
    table.capture()
    for place, _ in faults("io", table.capture_command("--endpos=now"), add_transaction, attempt_while_slot_is_held):
        table.await_idle_slots()
        complete = table.lines("status", table.spool)[0]["complete_lsn"]
        assert table.source(f"SELECT confirmed_flush_lsn <= '{complete}' FROM pg_replication_slots") == [(True,)], place
        assert stored_ids(table, table.capture()) == source_ids(table), place
    assert waits.count(True) > 2


def test_a_directory_that_cannot_be_synced_is_no_error(table, shim):
    mark = table.directory / "mark"
    for command in (
        table.capture_command("--endpos=now"),
        table.capture_command("--endpos=now"),
        ("prune", "--before=now", table.spool),
        ("compact", "-o", table.stream, table.spool),
    ):
        table.source("INSERT INTO t SELECT max(id) + 1 FROM t")
        table.changecat(*command, LD_PRELOAD=str(shim), FAULT_KIND="unsyncable", FAULT_MARK=str(mark))
        assert operation_in(mark) == "fsync"
        mark.unlink()
    assert stored_ids(table, table.stream) == [0, 1, 2]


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

    for place, done in faults(kind, command, restore, makes_room=bool(options)):
        table.changecat("verify", table.spool)
        if done.returncode != 0:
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


class FaultyWorker:
    """The worker of spool "w", in a server that has the shim preloaded."""

    def __init__(self, pg, shim):
        self.pg = pg
        self.spool = pg.data / "pgrepack_fmt" / "w"
        self.plan, self.mark = pg.root / "plan", pg.root / "mark"
        plain = pg.env
        pg.env = plain | {
            "LD_PRELOAD": shutil.copy(shim, pg.root),
            "FAULT_PLAN": str(self.plan),
            "FAULT_MARK": str(self.mark),
            "FAULT_DIRECTORY": str(self.spool),
        }
        pg.control("restart")
        pg.env = plain
        self.sql("CREATE EXTENSION pgrepack_fmt; ALTER DATABASE postgres SET search_path = public, pgrepack_fmt")
        self.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (0)")

    def sql(self, query):
        return self.pg.rows("postgres", query)

    def error_of(self, query):
        try:
            self.sql(query)
        except psycopg2.Error as error:
            return error
        return None

    def add_row(self):
        self.sql("INSERT INTO t SELECT max(id) + 1 FROM t")

    def server_starts(self):
        return self.pg.log.read_bytes().count(b"ready to accept connections")

    def await_confirmation(self, lsn):
        def is_over():
            try:
                return self.mark.exists() or self.sql(
                    f"SELECT FROM pg_replication_slots WHERE confirmed_flush_lsn >= '{lsn}'"
                )
            except psycopg2.Error:
                return self.mark.exists()

        wait_for(is_over)

    def run(self, kind, place, syncs):
        """Starts it, adds a row and cuts. Gives the operation that went wrong, if any, and the caller's error."""
        self.plan.write_text(f"{kind} {place}")
        self.mark.unlink(missing_ok=True)
        error = None
        try:
            self.sql("SELECT spool_start('w')")
            self.add_row()
            [(end,)] = self.sql("SELECT pg_current_wal_flush_lsn()")
            if syncs:
                self.await_confirmation(end)
            self.sql("SELECT spool_cut('w')")
            self.await_confirmation(end)
        except psycopg2.Error as caught:
            error = caught
        self.plan.unlink()
        try:
            self.mark.touch(exist_ok=False)
        except FileExistsError:
            return wait_for(lambda: operation_in(self.mark)), error
        assert error is None
        return None, None

    def check_failure(self, operation, error, is_new):
        if is_new and error and not self.spool.exists():
            assert not self.sql("TABLE pg_replication_slots") and not self.sql("TABLE spools")
        else:
            [(noted,)] = wait_for(
                lambda: self.sql("SELECT last_error FROM spools WHERE state = 'failed' AND pid IS NULL")
            )
            self.add_row()
            later = self.error_of("SELECT spool_cut('w')")
            error = error or later
            assert noted == later.diag.message_primary == error.diag.message_primary
        verb = {"link": "create", "unlink": "remove"}.get(operation, operation)
        assert error.diag.message_primary.startswith(f"could not {verb} ") and str(self.spool) in str(error)
        if operation in FULL_DISK:
            assert error.pgcode == "53100" and "spool_start" in error.diag.message_hint

    def check_recovery(self):
        self.sql("SELECT spool_start('w')")
        self.add_row()
        self.sql("SELECT spool_stop('w')")
        spooled = self.sql("SELECT (new ->> 'id')::int FROM read_spool('w') WHERE op IN ('insert', 'row') ORDER BY 1")
        assert spooled == self.sql("SELECT id FROM t ORDER BY id")
        assert b"repeated" not in self.pg.run("changecat", "verify", self.spool)


@pytest.fixture(scope="module")
def worker(shim):
    with Cluster() as pg:
        yield FaultyWorker(pg, shim)


@pytest.mark.parametrize("kind", ["io", "power", "torn"])
@pytest.mark.parametrize("is_new", [True, False], ids=["beginning", "going_on"])
def test_the_worker(worker, kind, is_new, long, record_property):
    # A loss of power costs a restart of the server, so the quick form shares the places between its two kinds.
    first, stride = (1, 1) if long or kind == "io" else (1, 3) if kind == "power" else (2, 3)
    worker.sql("SELECT spool_drop(name, true) FROM spools")
    worker.check_recovery()
    for count, place in enumerate(itertools.count(first, stride)):
        if is_new:
            worker.sql("SELECT spool_drop('w', true)")
        else:
            worker.add_row()
        starts = worker.server_starts()
        operation, error = worker.run(kind, place, syncs=long)
        if not operation:
            assert count > 3
            record_property("faults", count)
            return
        if kind == "io":
            worker.check_failure(operation, error, is_new)
        else:
            wait_for(lambda: worker.server_starts() > starts)
            assert worker.sql("SELECT state, pid, last_error FROM spools") == [("stopped", None, None)]
            worker.add_row()
            assert "is not running" in str(worker.error_of("SELECT spool_cut('w')"))
        worker.check_recovery()
