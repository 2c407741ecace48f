"""Measurements that are not one workload through each interface. Each gives rows of a label and a figure."""

from __future__ import annotations

import re
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.measure import fresh, stopwatch, timed
from bench.workload import WORKLOADS
from tests.harness.cluster import Cluster, sections, wait_for

Rows = Iterator[tuple[str, str]]
EXAMPLES = Path(__file__).parent.parent / "examples"


def begin(pg: Cluster, setup: str = "") -> None:
    pg.script("postgres", "CREATE DATABASE source; CREATE DATABASE target;")
    pg.script("source", f"CREATE EXTENSION pgrepack_fmt; {setup}")


def capture(pg: Cluster, name: str = "spool") -> tuple[object, ...]:
    return ("changecat", "capture", "-dsource", "-S", name, "--create-slot", "-D", pg.root / name)


def drop_slots(pg: Cluster) -> None:
    wait_for(lambda: not pg.rows("source", "SELECT FROM pg_replication_slots WHERE active"))
    pg.rows("source", "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")


def beside(ours: float, theirs: float) -> str:
    return f"{ours:.3f} s against {theirs:.3f} s: {theirs / ours:.1f} times as fast"


def snapshot(pg: Cluster, scale: int) -> Rows:
    begin(pg)
    parts = sections(WORKLOADS / "bulk.sql")
    pg.script("source", parts["both"] + parts["changes"] + b"VACUUM;", "-v", f"n={scale}")
    dump = min(timed(pg, "pg_dump", "-Fc", "-f", pg.root / "dump", "source").seconds for _ in range(2))
    ours = min(timed(pg, *capture(pg, name), "-Enow").seconds for name in ("one", "two"))
    yield "capture's snapshot of bulk, and pg_dump -Fc", beside(ours, dump)
    in_parts = timed(pg, "pg_dump", "-Fd", "-j2", "-f", pg.root / "parts", "source").seconds
    with_jobs = min(timed(pg, *capture(pg, name), "-Enow", "-j2").seconds for name in ("three", "four"))
    yield "the same with --jobs 2, and pg_dump -Fd -j2", beside(with_jobs, in_parts)
    by_worker = stopwatch(
        lambda: pg.rows("source", "SELECT pgrepack_fmt.spool_start('w'), pgrepack_fmt.spool_cut('w')")
    )
    yield "the worker's snapshot", beside(by_worker, dump)


def latency(pg: Cluster, scale: int) -> Rows:
    begin(pg, "CREATE TABLE t (id int PRIMARY KEY)")
    timed(pg, *capture(pg), "-Enow")
    pg.spawn(*capture(pg))
    pg.spawn("changecat", "apply", "-dtarget", "--sync-schema", "--follow", pg.root / "spool")
    wait_for(lambda: pg.rows("target", "SELECT FROM pg_class WHERE relname = 't'"))
    source, target = pg.connect("source").cursor(), pg.connect("target").cursor()
    committed: list[float] = []
    delays: list[float] = []
    began = time.perf_counter()
    while len(delays) < scale:
        if len(committed) < min(scale, (time.perf_counter() - began) * 100):
            source.execute(f"INSERT INTO t VALUES ({len(committed) + 1})")
            committed.append(time.perf_counter())
        target.execute("SELECT coalesce(max(id), 0) FROM t")
        delays += [time.perf_counter() - moment for moment in committed[len(delays) : target.fetchone()[0]]]
        time.sleep(0.001)
    cuts = statistics.quantiles(delays, n=100)
    yield "commit to visible at 100 a second", f"median {cuts[49] * 1000:.0f} ms, p99 {cuts[98] * 1000:.0f} ms"
    pg.end_children()
    for command in ("dump", "info", "verify", "status"):
        seconds = min(timed(pg, "changecat", command, pg.root / "spool").seconds for _ in range(5))
        yield f"{command} of that small spool", f"{seconds * 1000:.0f} ms"


def memory(pg: Cluster, scale: int) -> Rows:
    begin(pg, "CREATE TABLE t (id int PRIMARY KEY, v text)")
    timed(pg, *capture(pg), "-Enow")
    pg.rows("source", f"INSERT INTO t SELECT i, 'row ' || i FROM generate_series(1, {scale * 10000}) i")
    for command in ((*capture(pg), "-Enow"), ("changecat", "apply", "-dtarget", "--sync-schema", pg.root / "spool")):
        usage = timed(pg, *command)
        label = f"{command[1]} of one transaction of {scale * 10000:,} rows"
        yield label, f"{usage.seconds:.1f} s, {usage.megabytes:.0f} MB"


def keyless(pg: Cluster, scale: int) -> Rows:
    begin(pg)
    for rows in (scale * 10, scale * 100, scale * 1000):
        name = f"t{rows}"
        for database in ("source", "target"):
            pg.rows(database, f"CREATE TABLE {name} AS SELECT i, 0 v, md5(i::text) FROM generate_series(1, {rows}) i")
        pg.rows("source", f"ALTER TABLE {name} REPLICA IDENTITY FULL")
        timed(pg, *capture(pg, name), "--no-snapshot", "-Enow")
        pg.rows("source", f"UPDATE {name} SET v = 1")
        timed(pg, *capture(pg, name), "-Enow")
        usage = timed(pg, "changecat", "apply", "-dtarget", "--name", name, pg.root / name)
        yield f"apply of an update of all {rows:,} rows, with no key", f"{usage.seconds:.2f} s"


def resnapshot(pg: Cluster, scale: int) -> Rows:
    rows = scale * 10000
    begin(pg, f"CREATE TABLE t AS SELECT i AS id, 'row ' || i AS v FROM generate_series(1, {rows}) i; VACUUM t;")
    timed(pg, *capture(pg), "--no-snapshot", "-Enow")
    script = pg.root / "insert.sql"
    script.write_text("INSERT INTO t VALUES (0, 'beside the copy');")
    writers = pg.spawn("pgbench", "-nc2", "-R200", "-T3600", "-f", script, "source")
    waits = pg.spawn("psql", "-XAtq", "source", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert waits.stdin
    waits.stdin.write(b"SELECT count(*) FROM pg_locks WHERE NOT granted AND mode = 'RowExclusiveLock' \\watch 0.01\n")
    waits.stdin.flush()
    usage = timed(pg, "changecat", "resnapshot", "-dsource", "--table=t", pg.root / "spool")
    for process in (writers, waits):
        process.terminate()
    looks = waits.communicate()[0].split()
    blocked = sum(count != b"0" for count in looks)
    figures = f"{usage.seconds:.1f} s, {usage.megabytes:.0f} MB; a writer waited in {blocked} of {len(looks)} looks"
    yield f"resnapshot of {rows:,} rows beside writers", figures


def history(pg: Cluster, scale: int) -> Rows:
    begin(pg)
    for rows in (scale * 500, scale * 5000):
        pg.script(
            "source",
            f"""DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT i AS id, i % 1000 AS amount, md5(i::text) AS note
                FROM generate_series(1, {rows}) i; ALTER TABLE t ADD PRIMARY KEY (id);""",
        )
        spool = fresh(pg.root / "spool")
        timed(pg, *capture(pg), "-Enow")
        update = "UPDATE t SET amount = amount + 1 WHERE id BETWEEN {} AND {};"
        pg.script("source", "".join(update.format(first, first + 9999) for first in range(1, rows, 10000)))
        xid = pg.value("source", f"DELETE FROM t WHERE id % {rows // 1000} = 0; SELECT txid_current()")
        timed(pg, *capture(pg), "-Enow")
        drop_slots(pg)
        output = ("--force", "-o", pg.root / "out.chg", spool)
        if rows == scale * 5000:
            timed(pg, "pg_dump", "-Fc", "-Z1", "-t", "t", "-f", pg.root / "dump", "source")
            restore = timed(pg, "pg_restore", "-d", "target", pg.root / "dump").seconds
            undo = min(timed(pg, "changecat", "undo", "--xid", xid, *output).seconds for _ in range(2))
            undo += timed(pg, "changecat", "apply", "-dsource", pg.root / "out.chg").seconds
            yield "undo and apply of 1,000 scattered rows, and pg_restore", beside(undo, restore)
        for command in (("compact", *output), ("prune", "--before", "FFFF/0", spool)):
            usage = timed(pg, "changecat", *command)
            label = f"{command[0]} of {rows:,} rows and as many changes"
            yield label, f"{usage.seconds:.2f} s, {usage.megabytes:.0f} MB"


def temporary(pg: Cluster, scale: int) -> Rows:
    parts = sections(WORKLOADS / "bulk.sql")
    begin(pg, "CREATE TABLE quiet (id int PRIMARY KEY);" + parts["both"].decode().replace(":n", str(scale)))
    cursor = pg.connect("source").cursor()
    for name in ("persistent", "temporary"):
        cursor.execute(f"SELECT pgrepack_fmt.spool_start('{name}', '{{quiet}}', temporary => {name == 'temporary'})")
    workers = pg.rows("source", "SELECT name, pid FROM pgrepack_fmt.spools")
    pg.script("source", parts["changes"] + b"INSERT INTO quiet VALUES (1);", "-v", f"n={scale}")

    # Both keep up with the load as it runs, so it is their processor time that is compared.
    seconds = {}
    for name, pid in workers:
        cursor.execute(f"SELECT pgrepack_fmt.spool_cut('{name}')")
        seconds[name] = int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9
    yield "processor time of a temporary spool beside bulk, and a persistent one's", beside(
        seconds["temporary"], seconds["persistent"]
    )


def online_copy(pg: Cluster, scale: int) -> Rows:
    begin(pg)
    pg.run("pgbench", "-iq", "-s", max(scale // 200, 1), "source")
    pg.rows("source", "CREATE TABLE copy (LIKE pgbench_accounts INCLUDING ALL)")
    pg.spawn("pgbench", "-n", "-c2", "-T600", "source")
    script = EXAMPLES / "online_copy.sql"
    printed = pg.run("psql", "-XAtq", "-vfrom=pgbench_accounts", "-vto=copy", "-f", script, PGDATABASE="source")
    yield "the online copy's lock, under pgbench", f"{int(printed)} ms"


def source_cost(pg: Cluster, scale: int) -> Rows:
    begin(pg, "CREATE PUBLICATION everything FOR ALL TABLES; ALTER DATABASE source SET synchronous_commit = off")
    pg.run("pgbench", "-iq", "-s5", "source")
    receive = ("pg_recvlogical", "-dsource", "-Sp", "-Ppgoutput", "--create-slot", "--start", "-f/dev/null", "-F0")
    starts: dict[str, Callable[[], object]] = {
        "nothing": lambda: None,
        "a subscription's walsender": lambda: pg.spawn(
            *receive, "-oproto_version=1", "-opublication_names=everything", "-obinary"
        ),
        "capture": lambda: (fresh(pg.root / "spool"), pg.spawn(*capture(pg), "--no-snapshot")),
        "the worker": lambda: pg.rows("source", "SELECT pgrepack_fmt.spool_start('w', snapshot => false)"),
    }
    rates = dict.fromkeys(starts, 0.0)
    for name, start in [*starts.items()] * 2:
        start()
        wait_for(lambda: name == "nothing" or pg.rows("source", "SELECT FROM pg_replication_slots WHERE active"))
        printed = pg.run("pgbench", "-n", "-Mprepared", "-c2", "-j2", "-T", max(scale // 300, 1), "source")
        rates[name] = max(rates[name], float(re.findall(rb"tps = ([\d.]+)", printed)[0]))
        pg.end_children()
        pg.rows("source", "SELECT pgrepack_fmt.spool_drop(name, true) FROM pgrepack_fmt.spools")
        drop_slots(pg)
    for name, rate in rates.items():
        yield f"pgbench beside {name}", f"{rate:,.0f} a second, {rate / rates['nothing']:.0%}"


def ddl(pg: Cluster, scale: int) -> Rows:
    pg.configure(max_locks_per_transaction=1024)
    pg.control("restart")
    begin(pg, "CREATE PUBLICATION everything FOR ALL TABLES")
    loops = {
        "tables made in one transaction": "EXECUTE format('CREATE TABLE t%s_%s (id int)', {count}, i);",
        "temporary tables made and dropped": "CREATE TEMP TABLE passing (id int); DROP TABLE passing; COMMIT;",
    }
    for label, body in loops.items():
        for count in (scale // 2, scale * 5):
            fresh(pg.root / "spool")
            timed(pg, *capture(pg), "--no-snapshot", "-Enow")
            pg.rows("source", "SELECT pg_create_logical_replication_slot('peer', 'pgoutput')")
            pg.rows("source", f"DO $$ BEGIN FOR i IN 1..{count} LOOP {body.format(count=count)} END LOOP; END $$")
            query = (
                "SELECT pg_logical_slot_get_binary_changes('peer', NULL, NULL, 'proto_version', '1', "
                "'publication_names', 'everything')"
            )
            peer = stopwatch(lambda: pg.rows("source", query))
            captured = timed(pg, *capture(pg), "--no-snapshot", "-Enow").seconds
            applied = timed(
                pg, "changecat", "apply", "-dtarget", "--sync-schema", f"--name={count}{label}", pg.root / "spool"
            ).seconds
            drop_slots(pg)
            yield f"{count:,} {label}", f"capture {captured:.2f} s (pgoutput {peer:.2f} s), apply {applied:.2f} s"


def wide_schema(pg: Cluster, scale: int) -> Rows:
    pg.configure(max_locks_per_transaction=1024)
    pg.control("restart")
    count = scale * 20
    table = "CREATE TABLE t%s (id serial PRIMARY KEY, a text, b int CHECK (b > 0), c date, d numeric UNIQUE, e jsonb)"
    begin(pg, f"SELECT format('{table}', i) FROM generate_series(1, {count}) i \\gexec")
    for label in ("the first snapshot", "a snapshot after DDL"):
        used = timed(pg, *capture(pg), "--plugin=pgoutput", "-Enow")
        pg.rows("source", "ALTER TABLE t1 ADD IF NOT EXISTS f int")
        yield f"{label} of {count:,} tables, from pgoutput", f"{used.seconds:.1f} s, {used.megabytes:.0f} MB"


SCENARIOS: dict[str, Callable[[Cluster, int], Rows]] = {
    scenario.__name__: scenario
    for scenario in (
        snapshot,
        latency,
        memory,
        keyless,
        resnapshot,
        history,
        temporary,
        online_copy,
        source_cost,
        ddl,
        wide_schema,
    )
}
