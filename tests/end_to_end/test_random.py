"""Seeded histories against the whole product. `--seed N` repeats one."""

import contextlib
import json
import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg2
import pytest
from psycopg2 import errorcodes

from tests.conftest import stop
from tests.harness.cluster import EXACT_OUTPUT, wait_for
from tests.harness.histories import PRELUDE, TYPES, History, literal

RIVALRY = {errorcodes.DEADLOCK_DETECTED, errorcodes.SERIALIZATION_FAILURE}

# A connection that is lost or refused gives no SQLSTATE.
CRASH = {None, errorcodes.ADMIN_SHUTDOWN, errorcodes.CRASH_SHUTDOWN, errorcodes.CANNOT_CONNECT_NOW}

# Two sessions commit one prepared transaction: it is gone, or busy.
COMMITTED_BY_ANOTHER = {errorcodes.UNDEFINED_OBJECT, errorcodes.OBJECT_NOT_IN_PREREQUISITE_STATE}


def play(db, history, transactions):
    before = history.done.copy()
    with contextlib.closing(db.pg.connect("source")) as connection:
        history.play(connection, transactions)
    work = history.done - before
    assert work["statements"] >= transactions and work["rows"] >= transactions / 2, work


def begin(db, history):
    """Gives the source some rows, and keeps them as database "start"."""
    db.source(history.create())
    play(db, history, 30)
    db.new_database("start", template="source")


def test_every_type_prints_as_the_server_prints_it(db, seed):
    r = random.Random(seed)
    names = [f"c{i}" for i in range(len(TYPES))]
    db.source(PRELUDE + f"CREATE TABLE t (id int PRIMARY KEY, {', '.join(map(' '.join, zip(names, TYPES)))})")
    db.source("ALTER TABLE t REPLICA IDENTITY FULL")
    db.create_slot()
    inserts = "".join(f"INSERT INTO t VALUES ({i}, {', '.join(literal(r, t) for t in TYPES)});" for i in range(150))
    db.source(inserts)
    printed = ", ".join(f"CASE WHEN num_nulls({name}) = 0 THEN concat({name}) END" for name in names)
    expected = db.source(f"{EXACT_OUTPUT}; SET search_path = ''; SELECT {printed} FROM public.t ORDER BY id")
    text = db.changecat("dump", "--format=json", db.receive())
    decoder = json.JSONDecoder(parse_float=str, parse_int=str)
    rows = [line["new"] for line in map(decoder.decode, text.split("\n")[:-1]) if line["op"] == "insert"]
    assert len(rows) == len(expected)
    for row, wanted in zip(rows, expected):
        found = [{True: "t", False: "f"}.get(row[name], row[name]) for name in names]
        assert dict(zip(TYPES, found)) == dict(zip(TYPES, wanted))


def test_large_floats_print_as_the_server_prints_them(db):
    db.source("CREATE TABLE t (r real, d float8)")
    db.create_slot()
    numbers = "SELECT round(10 ^ (1 + random() * 8)) * 10 ^ (i % 30) AS n FROM generate_series(1, 20000) i"
    inserted = db.source(
        f"SELECT setseed(0.5); INSERT INTO t SELECT n, n FROM ({numbers}) x RETURNING r::text, d::text"
    )
    text = db.changecat("dump", "--format=json", "--op=insert", db.receive())
    assert re.findall(r'"r":(.*),"d":(.*)}}', text) == inserted


def test_every_route_and_window_gives_the_source(db, seed):
    history = History(seed)
    begin(db, history)
    db.create_slot("stream")
    db.capture("--no-snapshot")
    play(db, history, 250)
    db.source("VACUUM")
    db.capture()
    stream = db.receive(slot="stream")
    net, spilled, twice = (db.directory / name for name in ("net.chg", "spilled.chg", "twice.chg"))
    db.changecat("compact", "-o", net, db.spool)
    db.changecat("compact", "--memory=20kB", "-o", spilled, stream)
    db.changecat("compact", "-o", twice, net)
    ways = [[stream], [db.spool], ["--ordered", stream], [net], [spilled], [twice], ["--ordered", net]]
    ways += [[f"--window={size}", source] for size in ("1", "5kB", "100kB") for source in (db.spool, net)]
    for way in ways:
        db.new_database("target", template="start")
        db.apply(*way)
        assert db.pg.contents("target") == db.pg.contents("source"), way
    for source in (stream, net):
        db.new_database("target", template="start")
        db.pg.script("target", db.pg.run("changecat", "dump", "--format=sql", source))
        db.assert_equal()


@pytest.mark.parametrize("policy", ["error", "skip", "replace"])
def test_planted_conflicts_come_out_alike_at_any_window(db, seed, policy):
    history = History(seed)
    for table in history.tables:
        table.unique = False
    begin(db, history)
    db.capture("--no-snapshot")
    play(db, history, 80)
    db.capture()
    for table in history.tables:
        db.pg.rows("start", f"{table.delete(history.r)}; {table.insert(history.r)}")
    outcomes = []
    for way in ("--ordered", "--window=1", "--window=8kB", "--window=10MB"):
        db.new_database("target", template="start")
        done = db.pg.attempt("changecat", "apply", "-dtarget", way, f"--on-conflict={policy}", db.spool)
        outcomes.append((done.returncode, re.findall(rb"conflict \w+ in .*", done.stderr), db.pg.contents("target")))
    assert outcomes[0][1]
    assert all(outcome == outcomes[0] for outcome in outcomes)


def test_a_history_and_its_undo_give_the_start(db, seed):
    history = History(seed)
    db.source(history.create())
    play(db, history, 20)
    db.capture()
    play(db, history, 40)
    before, start = db.pg.contents("source"), db.lsn()
    play(db, history, 60)
    db.capture()
    db.changecat("undo", "--start", start, "--memory", "30kB" if seed % 2 else "50MB", "-o", db.stream, db.spool)
    db.changecat("apply", "-dsource", db.stream)
    assert db.pg.contents("source") == before


def test_random_ddl_is_followed(db, seed):
    history = History(seed, with_ddl=True)
    db.source(history.create())
    db.capture()
    marks = []
    for _ in range(4):
        play(db, history, 40)
        marks.append(db.lsn())
        db.capture()
    assert history.done["ddl"] >= 20, history.done

    def kill_on_the_way(*arguments):
        for pause in (0.03, 0.06, 0.1):
            process = db.pg.spawn("changecat", "apply", "-dtarget", *arguments)
            time.sleep(pause)
            process.kill()

    kill_on_the_way("--sync-schema", db.spool)
    db.apply("--sync-schema", db.spool)
    db.assert_has_source_rows()

    db.new_database("target")
    for mark in marks:
        db.apply("--sync-schema", "--allow-drop", "--end", mark, db.spool)
    db.assert_equal()

    db.new_database("target")
    db.pg.script("target", db.pg.run("changecat", "dump", "--format=sql", "--sync-schema", db.spool))
    db.assert_has_source_rows()

    # The net effect of the later part, on top of the earlier.
    db.new_database("target")
    db.apply("--sync-schema", "--allow-drop", "--end", marks[0], db.spool)
    db.changecat("compact", "--start", marks[0], "-o", db.stream, db.spool)
    db.apply("--sync-schema", "--allow-drop", db.stream)
    db.assert_equal()

    for mark in marks[1::2]:
        assert "folded" in db.changecat("prune", "--before", mark, db.spool)
        db.new_database("target")
        db.apply("--sync-schema", "--allow-drop", db.spool)
        db.assert_equal()


class Writers:
    """Plays each history on a thread of its own, through crashes of the server."""

    def __init__(self, db, histories):
        self.db, self.histories = db, histories
        self.stopping = threading.Event()
        self.epoch = 0  # odd during a crash
        self.pool = ThreadPoolExecutor(len(histories))
        self.threads = [self.pool.submit(self.write, history) for history in histories]

    def write(self, history):
        history.expected |= RIVALRY
        was_cut_off = False
        while not self.stopping.is_set():
            epoch = self.epoch
            try:
                with contextlib.closing(self.db.pg.connect("source")) as connection:
                    if was_cut_off and history.with_ddl:
                        history.start_anew(connection)
                    was_cut_off = False
                    history.play(connection, 5)
            except psycopg2.Error as error:
                met_a_crash = epoch % 2 or epoch != self.epoch
                if not met_a_crash or error.pgcode not in CRASH | COMMITTED_BY_ANOTHER:
                    raise
                was_cut_off = True
                time.sleep(0.01)

    def crash(self):
        self.epoch += 1
        self.db.pg.crash()
        for (name,) in self.db.source("SELECT gid FROM pg_prepared_xacts"):
            try:
                self.db.source(f"COMMIT PREPARED '{name}'")
            except psycopg2.Error as error:
                assert error.pgcode in COMMITTED_BY_ANOTHER
        self.epoch += 1

    def await_transactions(self, count):
        """Until each has committed so many more. Raises a writer's error."""
        for history, thread, goal in [
            (h, t, h.done["transactions"] + count) for h, t in zip(self.histories, self.threads)
        ]:
            wait_for(lambda: thread.result() if thread.done() else history.done["transactions"] >= goal)

    def stop(self):
        self.stopping.set()
        for thread in self.threads:
            thread.result(timeout=60)
        self.pool.shutdown()


def test_concurrent_writers_with_kills_and_crashes(own_pair, seed):
    db = own_pair(logical_decoding_work_mem="64kB", shared_preload_libraries="pgrepack_fmt", deadlock_timeout="20ms")
    r = random.Random(seed)
    shared = History(seed)
    db.source(shared.create() + "CREATE EXTENSION pgrepack_fmt")
    db.create_slot("stream")
    for name in ("by_stream", "by_worker"):
        db.new_database(name)
    [(worker_spool,)] = db.source("SELECT pgrepack_fmt.spool_start('w')")
    db.capture()
    altering = History(seed + 1000, with_ddl=True)
    for table in altering.tables:
        table.name = f"d{table.name}"
    db.source(altering.create().replace(PRELUDE, ""))
    second = History(seed)
    second.r.seed(-seed)
    commands = [
        ("changecat", *db.capture_command("--seal-size=50kB")),
        ("changecat", "apply", "-dtarget", "--sync-schema", "--follow", db.spool),
        ("pg_recvlogical", "-dsource", "-Sstream", "--start", "-f", db.stream),
    ]
    processes = [db.pg.spawn(*command) for command in commands]
    writers = Writers(db, [shared, second, altering])
    try:
        for turn in range(12):
            time.sleep(r.uniform(0.05, 0.3))
            writers.await_transactions(4)
            place = r.randrange(len(commands))
            processes[place].kill()
            processes[place].wait()
            processes[place] = db.pg.spawn(*commands[place])
            if turn % 6 == 3:
                writers.crash()
    finally:
        writers.stop()
    assert all(history.done["rows"] >= 50 for history in writers.histories) and altering.done["ddl"] >= 5
    db.pg.end_children()
    db.source("VACUUM")
    db.source("SELECT pgrepack_fmt.spool_stop('w')")
    db.await_idle_slots()
    for name, source in (
        ("target", db.capture()),
        ("by_stream", db.receive(slot="stream")),
        ("by_worker", worker_spool),
    ):
        db.changecat("verify", source)
        assert db.lines("info", source)[0]["transactions"] >= 60
        db.changecat("apply", "-d", name, "--sync-schema", source)
        db.assert_has_source_rows(name)


def test_pgbench_through_kills_and_crashes(own_pair, long):
    db = own_pair()
    r = random.Random(1)
    db.pg.run("pgbench", "-iq", "source")
    capture = ("changecat", *db.capture_command("--seal-size=20kB"))
    follow = ("changecat", "apply", "-dtarget", "--sync-schema", "--follow", db.spool)
    bench = ("pgbench", "-n", "-c2", "-R500", "-T3600", "source")
    sums = """SELECT (SELECT sum(abalance) FROM pgbench_accounts), (SELECT sum(tbalance) FROM pgbench_tellers),
                     (SELECT sum(bbalance) FROM pgbench_branches), (SELECT coalesce(sum(delta),
                     0) FROM pgbench_history)"""
    db.spool.mkdir()
    load, follower, looks = db.pg.spawn(*bench), db.pg.spawn(*follow), 0
    for kill in range(300):
        if looks and kill >= (100 if long else 25):
            break
        process = db.pg.spawn(*capture)
        time.sleep(r.uniform(0.01, 0.03 * (kill + 1)) if kill < 10 else r.uniform(0.01, 0.4))
        if kill % 20 == 15:
            db.pg.crash()
            load = db.pg.spawn(*bench)
        process.kill()
        process.wait()
        if r.random() < 0.3 or follower.poll() is not None:
            follower.kill()
            follower = db.pg.spawn(*follow)
        with contextlib.suppress(psycopg2.errors.UndefinedTable):
            assert len(set(db.target(sums)[0])) == 1
            looks += 1
    load.kill()
    wait_for(lambda: not db.source("SELECT FROM pg_stat_activity WHERE application_name = 'pgbench'"))
    db.capture()
    wait_for(lambda: db.pg.contents("target") == db.pg.contents("source"), pause=0.2)
    stop(follower)
    assert looks > 0
    assert "repeated" not in db.changecat("verify", db.spool)
    history = next(table for table in db.lines("info", db.spool)[0]["tables"] if table["table"] == "pgbench_history")
    assert [(history["rows"] + history["inserts"],)] == db.source("SELECT count(*) FROM pgbench_history")
