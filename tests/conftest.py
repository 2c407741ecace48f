"""Tests against real servers. They need an installation, such as scripts/with-install makes."""

import difflib
import json
import shutil
import signal
import tempfile
import zlib
from pathlib import Path

import pytest

from tests.harness.cluster import Cluster, CommandFailed, CopiedCluster, drop_database, wait_for
from tests.harness.timing import OneAtATime, slowest_files


class Pair:
    """A source and a target database in one cluster, and a directory for files."""

    def __init__(self, pg, encoding="UTF8"):
        self.pg = pg
        self.directory = Path(tempfile.mkdtemp(dir=pg.root))
        self.spool = self.directory / "spool"
        self.stream = self.directory / "changes.chg"
        self.target_encoding = encoding if encoding == "SQL_ASCII" else "UTF8"
        with pg.session("postgres") as rows:
            self.create_database(rows, "source", "template0", encoding)
            drop_database(rows, "target")
            self.create_database(rows, "target", "template0", self.target_encoding)

    def create_database(self, rows, name, template, encoding):
        # The default from 15 on is slower, and writes megabytes of WAL that every slot must then read.
        strategy = "STRATEGY file_copy" if self.pg.major >= 15 else ""
        rows(f"CREATE DATABASE {name} TEMPLATE {template} ENCODING '{encoding}' {strategy}")

    def new_database(self, name, template="template0"):
        with self.pg.session("postgres") as rows:
            drop_database(rows, name)
            self.create_database(rows, name, template, self.target_encoding)

    def close(self):
        self.pg.end_children()
        with self.pg.session("source") as rows:
            if rows("SELECT FROM pg_extension WHERE extname = 'pgrepack_fmt'"):
                rows("SELECT pgrepack_fmt.spool_drop(name, true) FROM pgrepack_fmt.spools WHERE NOT temporary")
        with self.pg.session("postgres") as rows:
            for (name,) in rows("SELECT datname FROM pg_database WHERE datname !~ '^(template|postgres)'"):
                drop_database(rows, name)
            rows("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
            for (name,) in rows("SELECT rolname FROM pg_roles WHERE oid >= 16384"):
                rows(f"DROP OWNED BY {name}; DROP ROLE {name}")
        shutil.rmtree(self.directory)
        shutil.rmtree(self.pg.data / "pgrepack_fmt", ignore_errors=True)

    def source(self, query, user="postgres"):
        return self.pg.rows("source", query, user)

    def target(self, query, user="postgres"):
        return self.pg.rows("target", query, user)

    def both(self, query):
        self.source(query)
        self.target(query)

    def commit(self, query):
        """Runs one transaction on the source, and gives its xid."""
        return self.source(f"{query}; SELECT txid_current()")[0][0]

    def lsn(self):
        return self.pg.value("source", "SELECT pg_current_wal_insert_lsn()")

    def now(self):
        return self.pg.value("source", "SELECT clock_timestamp()::text")

    def changecat(self, *arguments, **options):
        """Its standard output."""
        return self.pg.run("changecat", *arguments, **options).decode(errors="surrogateescape")

    def said(self, *arguments, **options):
        """Its standard error."""
        done = self.pg.attempt("changecat", *arguments, **options)
        assert done.returncode == 0, done.stderr.decode()
        return done.stderr.decode()

    def refused(self, *arguments, status=1, **options):
        with pytest.raises(CommandFailed) as caught:
            self.changecat(*arguments, **options)
        assert caught.value.status == status, caught.value
        return caught.value.errors

    def lines(self, *arguments):
        return [json.loads(line) for line in self.changecat(*arguments, "--format=json").split("\n") if line]

    def changes(self, *arguments):
        return [line for line in self.lines("dump", *arguments) if line["op"] not in ("begin", "commit", "schema")]

    def create_slot(self, name="s", plugin="pgrepack_fmt"):
        self.source(f"SELECT pg_create_logical_replication_slot('{name}', '{plugin}')")

    def await_idle_slots(self):
        wait_for(lambda: not self.source("SELECT FROM pg_replication_slots WHERE active"))

    def receive(self, *options, slot="s", file=None):
        file = file or self.stream
        end = self.pg.wal_end("source")
        self.pg.run("pg_recvlogical", "-dsource", "-S", slot, "--start", "--no-loop", "-E", end, "-f", file, *options)
        self.await_idle_slots()
        return file

    def messages(self, slot="s", options=""):
        query = f"SELECT data FROM pg_logical_slot_get_binary_changes('{slot}', NULL, NULL{options})"
        return [bytes(data) for (data,) in self.source(query)]

    def capture_command(self, *options):
        return ("capture", "-d", "source", "--slot", "s", "--create-slot", "-D", self.spool, *options)

    def capture(self, *options):
        self.changecat(*self.capture_command("--endpos", "now", *options))
        return self.spool

    def start_capture(self, *options, **spawning):
        """Returns once it streams, which it does only into a spool that is ready. The slot is active before that."""
        streaming = f"""SELECT FROM pg_replication_slots JOIN pg_stat_replication ON pid = active_pid
                        WHERE slot_name = 's' AND state IN ('catchup', 'streaming')
                        AND backend_start > '{self.now()}'"""
        process = self.pg.spawn("changecat", *self.capture_command(*options), **spawning)
        wait_for(lambda: process.poll() is not None or self.source(streaming))
        assert process.returncode is None, "capture ended before it streamed"
        return process

    def apply(self, *arguments):
        return self.said("apply", "-d", "target", *arguments)

    def refused_apply(self, *arguments, **options):
        return self.refused("apply", "-d", "target", *arguments, **options)

    def batches(self):
        return sorted(self.spool.glob("*.chg"))

    def assert_equal(self, target="target"):
        assert self.pg.contents(target) == self.pg.contents("source")

    def assert_same_schema(self, *options):
        source, target = (self.pg.schema(name, *options) for name in ("source", "target"))
        difference = list(difflib.unified_diff(source, target, "source", "target", lineterm=""))
        assert not difference, "\n".join(difference[:60])

    def assert_has_source_rows(self, target="target"):
        """The target may have kept more tables and columns."""
        assert self.pg.contents(target, like="source") == self.pg.contents("source")


def stop(process):
    process.send_signal(signal.SIGTERM)
    assert process.wait(timeout=30) == 0


@pytest.fixture(scope="session")
def cluster():
    with Cluster(logical_decoding_work_mem="64kB") as pg:
        yield pg


@pytest.fixture
def pairs(cluster):
    made = []

    def make(encoding="UTF8"):
        made.append(Pair(cluster, encoding))
        return made[-1]

    yield make
    for pair in made:
        pair.close()


@pytest.fixture
def db(pairs):
    return pairs()


@pytest.fixture
def own_pair(tmp_path_factory):
    """Makes pairs in clusters of their own, for tests that restart or reconfigure the server."""
    clusters = []

    def make(**settings):
        # Only the first is a copy, so that no two clusters of a test share a system identifier.
        blank = tmp_path_factory.getbasetemp() / "blank-cluster"
        clusters.append(Cluster(**settings) if clusters else CopiedCluster(blank, **settings))
        return Pair(clusters[-1])

    yield make
    for pg in clusters:
        pg.__exit__()


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="the long forms of the tests, and every route for each case")
    parser.addoption("--seed", type=int, help="only this seed of the random tests")
    parser.addoption("--file-durations", type=int, default=0, metavar="N", help="show the N slowest files")
    parser.addoption("--tally", type=Path, help="a file to which the counts are appended")


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        chosen = metafunc.config.option.seed
        metafunc.parametrize("seed", range(1, 41 if metafunc.config.option.long else 2) if chosen is None else [chosen])


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    return OneAtATime(config, log) if config.option.dist == "load" else None


@pytest.fixture
def long(request):
    return request.config.option.long


@pytest.fixture
def in_turn(request, long):
    """Gives all of its arguments with --long, and otherwise one, which differs from test to test."""
    return lambda *ways: ways if long else (ways[zlib.crc32(request.node.name.encode()) % len(ways)],)


def pytest_terminal_summary(terminalreporter, config):
    counts = [len(terminalreporter.stats.get(kind, [])) for kind in ("passed", "failed", "error")]
    if config.option.tally and not hasattr(config, "workerinput"):
        with config.option.tally.open("a") as file:
            file.write(f"{counts[0]} {counts[1] + counts[2]}\n")
    if count := config.option.file_durations:
        terminalreporter.write_sep("=", f"slowest {count} files")
        terminalreporter.write_line("\n".join(slowest_files(terminalreporter.stats)[:count]))
    reports = terminalreporter.stats.get("passed", [])
    if faults := sum(value for report in reports for name, value in report.user_properties if name == "faults"):
        terminalreporter.write_line(f"faults injected: {faults}")
