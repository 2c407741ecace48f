"""Objects in snapshots, and samples of sequences, from capture and from the worker."""

import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.conftest import stop
from tests.harness.cluster import wait_for


@pytest.fixture(scope="session")
def lister(tmp_path_factory):
    program = tmp_path_factory.mktemp("lister") / "list_objects"
    flags = "$(pkg-config --cflags --libs libchangefile) -Wl,-rpath,$(pkg-config --variable=libdir libchangefile)"
    subprocess.run(f"cc -o {program} {Path(__file__).with_name('list_objects.c')} {flags}", shell=True, check=True)
    return program


class Writer:
    def __init__(self, db, lister, is_worker):
        self.db, self.lister, self.is_worker = db, lister, is_worker

    def start(self, *tables):
        if not self.is_worker:
            return self.db.capture(*(f"--table={table}" for table in tables))
        self.db.source("CREATE EXTENSION IF NOT EXISTS pgrepack_fmt")
        chosen = f"'{{{','.join(tables)}}}'" if tables else "NULL"
        self.db.spool = Path(self.db.source(f"SELECT pgrepack_fmt.spool_start('w', {chosen})")[0][0])
        self.cut()

    def cut(self):
        self.db.source("SELECT pgrepack_fmt.spool_cut('w')") if self.is_worker else self.db.capture()

    def listed(self, *rules, path=None):
        printed = self.db.pg.run(self.lister, path or self.db.spool, *rules).decode()
        return [tuple(line.split("\t")) for line in printed.splitlines()]

    def objects(self):
        found = [(f"{kind} {name}", parts) for _, kind, name, parts in self.listed() if kind != "value"]
        assert len(dict(found)) == len(found)
        return {name: parts for name, parts in found if "pgrepack_fmt" not in name}

    def values(self, *rules, path=None):
        return [f"{name} {value}" for _, kind, name, value in self.listed(*rules, path=path) if kind == "value"]


@pytest.fixture(params=["capture", "worker"])
def writer(db, lister, request):
    return Writer(db, lister, request.param == "worker")


@pytest.fixture
def capture(db, lister):
    return Writer(db, lister, False)


SHOP = """
CREATE SCHEMA lib; CREATE TYPE lib.mood AS ENUM ('sad', 'glad'); CREATE SEQUENCE invoice; CREATE SEQUENCE unused;
CREATE FUNCTION lib.fits(int) RETURNS bool IMMUTABLE RETURN true; CREATE SEQUENCE hidden;
CREATE DOMAIN lib.amount AS int DEFAULT nextval('hidden') CONSTRAINT fitting CHECK (lib.fits(VALUE));
CREATE TABLE other (id serial PRIMARY KEY); CREATE UNLOGGED TABLE scratch (n int);
CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, code text DEFAULT 'INV-' || nextval('invoice'),
    moods lib.mood[], amount lib.amount, secret int REFERENCES other,
    twice int GENERATED ALWAYS AS (secret * 2) STORED);
CREATE INDEX by_secret ON t (secret); CREATE VIEW v AS SELECT id FROM t;
INSERT INTO other DEFAULT VALUES; INSERT INTO t DEFAULT VALUES"""
OF_T = {
    "schema .public": "",
    "schema .lib": "",
    "enum lib.mood": "sad glad",
    "function lib.fits": "",
    "domain lib.amount": "",
    "domain check lib.fitting": "",
    "sequence public.hidden": "",
    "sequence public.invoice": "",
    "sequence public.t_id_seq": "",
    "table public.t": "id code moods amount secret twice",
    "key public.t_pkey": "",
    "index public.by_secret": "",
}
VALUES_OF_T = ["public.invoice 1", "public.hidden 1", "public.t_id_seq 1"]


def test_a_snapshot_has_every_object(db, writer):
    db.source(SHOP)
    session = db.pg.connect("source").cursor()
    session.execute("CREATE TEMP TABLE passing (id serial PRIMARY KEY); INSERT INTO passing DEFAULT VALUES")
    writer.start()
    assert writer.objects() == OF_T | {
        "sequence public.unused": "",
        "sequence public.other_id_seq": "",
        "table public.other": "id",
        "key public.other_pkey": "",
        "table public.scratch": "n",
        "foreign key public.t_secret_fkey": "",
        "view public.v": "id",
    }
    assert sorted(writer.values()) == sorted(VALUES_OF_T + ["public.other_id_seq 1"])


def test_a_selection_has_what_its_tables_need(db, writer):
    db.source(SHOP)
    writer.start("public.t")
    assert writer.objects() == OF_T
    db.source("INSERT INTO other DEFAULT VALUES; SELECT nextval('invoice')")
    writer.cut()
    assert set(writer.values()) == {*VALUES_OF_T, "public.invoice 2"}


def test_a_partition_is_selected_by_its_parent(db, writer):
    db.source("CREATE TABLE p (n int) PARTITION BY LIST (n); CREATE TABLE q PARTITION OF p DEFAULT")
    db.source("CREATE SEQUENCE s; ALTER TABLE q ALTER n SET DEFAULT nextval('s'); INSERT INTO q DEFAULT VALUES")
    writer.start("public.p")
    assert writer.values() == ["public.s 1"]


def test_nothing_names_an_excluded_column(db, capture):
    db.source(SHOP)
    db.capture("--table=t", "--exclude-column=t.secret")
    expected = OF_T | {"table public.t": "id code moods amount twice"}
    del expected["index public.by_secret"]
    assert capture.objects() == expected


@pytest.mark.parametrize(
    "statement, spoils",
    [
        ("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'", True),
        ("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'; COMMIT; ALTER TYPE mood RENAME VALUE 'blue' TO 'sad'", True),
        ("ALTER FUNCTION f RENAME TO g", True),
        ("BEGIN; ALTER FUNCTION f RENAME TO g; ROLLBACK", False),
        ("ANALYZE; DROP TABLE pg_temp.passing", False),
    ],
)
def test_ddl_before_the_objects_are_described(db, writer, statement, spoils):
    db.source("CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE t AS SELECT 'sad'::mood; CREATE EXTENSION pgrepack_fmt")
    db.source("CREATE FUNCTION f() RETURNS int RETURN 1; CREATE TABLE gate (); CREATE TABLE parent ()")
    db.source("CREATE TABLE child () INHERITS (parent); DROP TABLE child")
    first, second, gate, ddl = (db.pg.connect("source").cursor() for _ in range(4))
    ddl.execute("CREATE TEMP TABLE passing (id int PRIMARY KEY CHECK (id > 0))")

    def await_wait_for(cursor):
        cursor.execute("SELECT txid_current() % 4294967296")
        waiting = f"SELECT FROM pg_locks WHERE NOT granted AND transactionid::text = '{cursor.fetchone()[0]}'"
        wait_for(lambda: db.source(waiting))

    # A new slot waits for two rounds of running transactions. The gate's lock then holds up the snapshot.
    first.execute("BEGIN; SELECT txid_current()")
    with ThreadPoolExecutor() as pool:
        started = pool.submit(writer.start)
        await_wait_for(first)
        second.execute("BEGIN; SELECT txid_current()")
        first.execute("COMMIT")
        await_wait_for(second)
        gate.execute("BEGIN; LOCK gate")
        second.execute("COMMIT")
        wait_for(lambda: db.source("SELECT FROM pg_locks WHERE NOT granted AND locktype = 'relation'"))
        before = db.lsn()
        ddl.execute(statement.replace("ANALYZE", "ANALYZE t, parent"))
        gate.execute("COMMIT")
        started.result()
    assert db.source(f"SELECT '{writer.listed()[0][0]}'::pg_lsn > '{before}'") == [(spoils,)]


@pytest.mark.parametrize(
    "statement, spoils",
    [
        ("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'", True),
        ("ALTER TYPE pair ADD ATTRIBUTE more int", True),
        ("CREATE INDEX ON big (n); ALTER TYPE apart RENAME VALUE 'a' TO 'b'", False),
    ],
)
def test_ddl_while_rows_are_copied(db, capture, statement, spoils):
    db.source("CREATE TYPE mood AS ENUM ('sad'); CREATE TYPE pair AS (m mood[]); CREATE TYPE apart AS ENUM ('a')")
    db.source("CREATE TABLE big AS SELECT generate_series(1, 1500000) n; CREATE TABLE t AS SELECT '({sad})'::pair")
    process = db.pg.spawn("changecat", *db.capture_command("--endpos=now"), stderr=subprocess.PIPE)
    wait_for(lambda: db.source("SELECT FROM pg_stat_progress_copy"), pause=0.001)
    process.send_signal(signal.SIGSTOP)
    db.source(statement)
    process.send_signal(signal.SIGCONT)
    assert (b"starts again" in process.stderr.read()) == spoils and process.wait() == 0


def test_only_sequences_that_moved_are_written(db, writer):
    db.source("CREATE SEQUENCE a; CREATE SEQUENCE b; CREATE TABLE t (n int); SELECT nextval('a'), nextval('b')")
    writer.start()
    writer.cut()
    assert len(db.batches()) == 1
    db.source("SELECT nextval('a')")
    writer.cut()
    writer.cut()
    assert len(db.batches()) == 2 and "public.a 2" in writer.values(path=db.batches()[1])
    db.source("INSERT INTO t VALUES (1); SELECT setval('b', 70, false)")
    writer.cut()
    assert len(db.batches()) == 3 and writer.values()[-1] == "public.b 70 next"
    assert not writer.is_worker or len(writer.values()) == 4
    assert db.lines("info", db.spool)[0]["transactions"] == 2
    assert [line["op"] for line in db.lines("dump", db.spool)].count("begin") == 2
    db.changecat("verify", db.spool)
    db.apply("--sync-schema", db.spool)
    db.assert_has_source_rows()


def test_a_temporary_spool_samples_and_keeps_no_lock(db, lister):
    db.source("CREATE EXTENSION pgrepack_fmt; CREATE TABLE t (id serial)")
    session = db.pg.connect("source").cursor()
    session.execute("SELECT pgrepack_fmt.spool_start('w', '{public.t}', temporary => true)")
    db.spool = session.fetchone()[0]
    for statement in ("INSERT INTO t DEFAULT VALUES", "ALTER SEQUENCE t_id_seq RENAME TO s; SELECT nextval('s')"):
        db.source(statement)
        session.execute("SELECT pgrepack_fmt.spool_cut('w')")
    assert Writer(db, lister, True).values() == ["public.t_id_seq 1", "public.s 2"]
    assert not db.source("SELECT FROM pg_locks WHERE relation = 's'::regclass")
    session.execute("SELECT pgrepack_fmt.spool_drop('w')")


def test_bounds_and_selections_of_samples(db, capture):
    db.source("CREATE SEQUENCE s; CREATE TABLE t (n int); CREATE TABLE u (n int)")
    db.capture()
    for statement in ("INSERT INTO u VALUES (nextval('s'))", "SELECT nextval('s')") * 2:
        db.source(statement)
        db.capture()
    first, again, second, _ = (lsn for lsn, kind, *_ in capture.listed() if kind == "value")
    everything = [f"public.s {n}" for n in (1, 2, 3, 4)]
    db.source("INSERT INTO t VALUES (0)")
    assert first == again != second
    assert capture.values("start", first) == capture.values("table", "t") == everything
    assert capture.values("start", second) == everything[2:] and capture.values("start", db.lsn()) == []
    assert capture.values("end", first) == everything[:2] and capture.values("op", "insert") == []


def test_an_end_in_the_past_has_no_sample(db, capture):
    db.source("CREATE TABLE t (id serial)")
    db.capture()
    db.source("INSERT INTO t DEFAULT VALUES")
    end = db.lsn()
    db.source("INSERT INTO t DEFAULT VALUES")
    db.changecat(*db.capture_command(f"--endpos={end}", "--seal-size=1"))
    assert len(db.changes("--op=insert", db.spool)) == 1 and capture.values() == []


def test_a_follower_gets_each_sample_once(db, capture):
    db.source("CREATE SEQUENCE s; CREATE TABLE t (n int)")
    process = db.start_capture("--seal-age=1s")
    follower = db.pg.spawn(capture.lister, db.spool, "follow", "", stdout=subprocess.PIPE)
    values = (line.split()[-1] for line in follower.stdout if b"\tvalue\t" in line)
    db.source("INSERT INTO t VALUES (nextval('s'))")
    assert next(values) == b"1"
    db.source("SELECT nextval('s')")
    process.send_signal(signal.SIGHUP)
    assert next(values) == b"2"
    db.source("INSERT INTO t VALUES (nextval('s'))")
    stop(process)
    db.capture()
    assert next(values) == b"3"


def test_a_sequence_that_cannot_be_read_is_passed_over(db, capture):
    db.source("CREATE ROLE reader LOGIN REPLICATION; CREATE SEQUENCE a; CREATE SEQUENCE b; CREATE SEQUENCE c")
    db.source("SELECT nextval('a'), nextval('b'), nextval('c'); GRANT SELECT ON b, c TO reader")
    command = db.capture_command("--endpos=now")
    said = db.said(*command, PGUSER="reader")
    assert said.count("GRANT SELECT ON SEQUENCE public.a TO reader;") == 1
    holder = db.pg.connect("source").cursor()
    db.source("SELECT nextval('b'), nextval('c')")
    holder.execute("BEGIN; DROP SEQUENCE b")
    assert "keeps locked" in db.said(*command, PGUSER="reader")
    assert capture.values() == ["public.b 1", "public.c 1", "public.c 2"]
