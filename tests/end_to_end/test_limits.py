"""The limits in docs/limits.md, and memory that must stay flat. --long takes them at their full size."""

import re
import resource
import subprocess
from pathlib import Path

import psycopg2
import pytest

from tests.harness.cluster import wait_for

MEGABYTE = 1 << 20


def capped(db, megabytes, *arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (megabytes * MEGABYTE,) * 2)

    process = db.pg.spawn("changecat", *arguments, preexec_fn=cap, stderr=subprocess.PIPE)
    assert process.wait() == 0, process.stderr.read()


def private_megabytes(pid):
    return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def test_a_huge_value(own_pair, long):
    db = own_pair()
    size = 1000 if long else 70
    db.both("CREATE TABLE t (id int PRIMARY KEY, v text); ALTER TABLE t ALTER v SET STORAGE EXTERNAL")
    db.capture("--no-snapshot")
    db.source(f"INSERT INTO t VALUES (1, repeat(repeat(md5('a'), 32768), {size}))")
    capped(db, 256 + 3 * size, *db.capture_command("--endpos=now"))
    capped(db, 256 + 3 * size, "apply", "-dtarget", db.spool)
    digest = "SELECT octet_length(v), md5(v) FROM t"
    assert db.target(digest) == db.source(digest)


def test_the_most_columns(db):
    db.source(f"CREATE TABLE t ({', '.join(f'c{i} int2' for i in range(1600))}, PRIMARY KEY (c0))")
    db.source(f"INSERT INTO t SELECT {', '.join(['i'] * 1600)} FROM generate_series(1, 100) i")
    db.capture()
    db.source("UPDATE t SET c1599 = -c0; DELETE FROM t WHERE c0 < 9; UPDATE t SET c0 = -c0 WHERE c0 > 90")
    db.capture()
    for way in ([], ["--ordered"]):
        db.new_database("target")
        db.apply("--sync-schema", *way, db.spool)
        assert db.target("TABLE t ORDER BY c0") == db.source("TABLE t ORDER BY c0")


def test_wide_rows_that_are_mostly_null(db):
    kinds = ["int2", "text", "float8", "bool", "uuid"]
    values = ["i", "repeat('x', i * 9)", "i / 7.0", "true", "md5(i::text)::uuid"]
    db.both(f"CREATE TABLE t ({', '.join(f'c{n} {kinds[n % 5]}' for n in range(131))}); ALTER TABLE t DROP c7")
    db.create_slot()
    cells = (f"CASE WHEN (i * {n}) % 11 < 2 THEN {values[n % 5]} END" for n in range(131) if n != 7)
    db.source(
        (
            "ALTER TABLE t REPLICA IDENTITY FULL; "
            f"INSERT INTO t SELECT {', '.join(cells)} FROM generate_series(1, 300) i"
        )
    )
    db.source("UPDATE t SET c130 = 1 WHERE c0 < 50")
    db.apply(db.receive())
    db.assert_equal()


def test_many_tables(own_pair, long):
    db = own_pair(max_locks_per_transaction=1024)
    count = 10000 if long else 400
    db.capture()
    db.source(
        f"""DO $$ BEGIN FOR i IN 1..{count} LOOP
            EXECUTE format('CREATE TABLE t%s (id int); INSERT INTO t%s VALUES (%s)', i, i, i); END LOOP; END $$"""
    )
    db.apply("--sync-schema", db.capture())
    db.assert_equal()
    db.changecat("capture", "-dsource", "-Slate", "--create-slot", "-Enow", "-D", db.directory / "late")
    assert len(db.lines("info", db.directory / "late")[0]["tables"]) == count


def test_many_batch_files(db, long):
    count = 100000 if long else 1500
    db.both("CREATE TABLE t (id int PRIMARY KEY)")
    db.capture("--no-snapshot")
    db.source(f"DO $$ BEGIN FOR i IN 1..{count} LOOP INSERT INTO t VALUES (i); COMMIT; END LOOP; END $$")
    db.capture("--seal-size=1")
    assert len(db.batches()) == count == db.lines("info", db.spool)[0]["transactions"]
    capped(db, 256, "apply", "-dtarget", db.spool)
    db.assert_equal()
    capped(db, 256, "prune", "--before", db.lsn(), db.spool)
    assert len(db.batches()) == 1


def test_a_huge_transaction(own_pair, long):
    db = own_pair()
    db.both("CREATE TABLE t (id int PRIMARY KEY, v text)")
    db.capture("--no-snapshot")
    db.source(f"INSERT INTO t SELECT i, 'row ' || i FROM generate_series(1, {10_000_000 if long else 500_000}) i")
    capped(db, 256, *db.capture_command("--endpos=now"))
    capped(db, 256, "compact", "-o", db.stream, db.spool)
    capped(db, 256, "apply", "-dtarget", db.spool)
    assert db.target("SELECT count(*), sum(id), sum(length(v)) FROM t") == db.source(
        "SELECT count(*), sum(id), sum(length(v)) FROM t"
    )


def test_walsender_and_worker_stay_flat(own_pair, long):
    db = own_pair(synchronous_commit="off")
    db.source(
        "CREATE EXTENSION pgrepack_fmt; CREATE TYPE mood AS ENUM ('low'); CREATE TABLE t (id int, m mood, a text[])"
    )
    db.source("SELECT pgrepack_fmt.spool_start('w')")
    db.start_capture("--no-snapshot")
    sizes = []
    for _ in range(5):
        db.source(
            f"""DO $$ BEGIN FOR i IN 1..{200000 if long else 10000} LOOP
                INSERT INTO t VALUES (i, 'low', '{{a}}');
                IF i % 100 = 0 THEN
                    CREATE TABLE passing AS SELECT i; ALTER TABLE passing ADD c text DEFAULT 'x'; COMMIT;
                    DROP TABLE passing; CREATE TEMP TABLE scratch (n int) ON COMMIT DROP;
                END IF;
                COMMIT; END LOOP; END $$"""
        )
        end = db.pg.wal_end("source")
        db.source("SELECT pgrepack_fmt.spool_cut('w')")
        wait_for(lambda: db.source(f"SELECT FROM pg_stat_replication WHERE sent_lsn >= '{end}'"), seconds=300)
        sizes.append(
            [
                private_megabytes(pid)
                for (pid,) in db.source("SELECT active_pid FROM pg_replication_slots ORDER BY slot_name")
            ]
        )
    assert len(sizes[0]) == 2 and all(last - early < 8 for early, last in zip(sizes[1], sizes[-1])), sizes


def test_failed_calls_leak_nothing(db, long):
    repeats = 100 if long else 25
    db.source("CREATE EXTENSION pgrepack_fmt; CREATE TABLE t (v text, secret text)")
    db.create_slot()
    db.source("INSERT INTO t SELECT md5(i::text) FROM generate_series(1, 3000) i; CREATE TABLE u AS SELECT 1 AS n")
    frames = b"".join(
        bytes(data) for (data,) in db.source("SELECT data FROM pg_logical_slot_peek_binary_changes('s', NULL, NULL)")
    )
    connection = db.pg.connect("source")
    calls = [
        ("SELECT pg_logical_slot_peek_binary_changes('s', NULL, NULL, 'exclude-columns', %s)", "u.typo"),
        ("SELECT count(*) FROM pgrepack_fmt.read_frames(%s)", frames + b"this is no frame"),
        ("SELECT pgrepack_fmt.spool_start('w', %s)", "{missing}"),
    ]
    sizes = []
    for _ in range(11):
        for query, argument in calls * repeats:
            with pytest.raises(psycopg2.Error):
                connection.cursor().execute(query, [argument])
        sizes.append(private_megabytes(connection.info.backend_pid))
    assert sizes[-1] - sizes[0] < 0.03 * repeats, sizes


def test_a_long_filtered_transaction_causes_no_timeout(own_pair):
    db = own_pair(wal_sender_timeout="300ms", logical_decoding_work_mem="64kB")
    db.source("CREATE TABLE t (n int); CREATE TABLE ignored (n int)")
    db.capture("--table=t")
    db.source("INSERT INTO ignored SELECT generate_series(1, 2000000); INSERT INTO t VALUES (1)")
    assert len(db.changes("--op=insert", db.capture("--no-loop"))) == 1
    assert "replication timeout" not in db.pg.log.read_text()
