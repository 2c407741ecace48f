"""changecat compare, beside a checksum of each side's dump."""

from __future__ import annotations

from collections.abc import Iterator

from bench.measure import stopwatch, timed
from tests.harness.cluster import Cluster

ORDERS = """CREATE TABLE t{n} AS SELECT i::bigint id, i % 9973 customer, (i % 997 / 7.0)::numeric(9, 2) total,
                '2027-01-01'::timestamptz + i * interval '1s' placed, md5(i::text) note
                FROM generate_series(1, {rows}) i;
            ALTER TABLE t{n} ADD PRIMARY KEY (id);"""
COMPARE = ("changecat", "compare", "-dsource", "--target=target")


def contest(pg: Cluster, tables: int, rows: int) -> Iterator[tuple[str, str]]:
    pg.script("postgres", "CREATE DATABASE source")
    pg.script("source", "".join(ORDERS.format(n=n, rows=rows) for n in range(tables)) + "VACUUM ANALYZE;")
    pg.script("postgres", "CREATE DATABASE target TEMPLATE source; CHECKPOINT")
    ours = min((timed(pg, *COMPARE) for _ in range(2)), key=lambda usage: usage.seconds)
    dumps = "; ".join(f"{pg.bin}/pg_dump {name} | sha256sum" for name in ("source", "target"))
    theirs = min(stopwatch(lambda: pg.run("bash", "-c", dumps)) for _ in range(2))
    pg.script("target", "UPDATE t0 SET total = -1 WHERE id = 1")
    narrowed = stopwatch(lambda: pg.attempt(*COMPARE))
    yield f"{tables:,} times {rows:,} rows", f"{ours.seconds:.2f} s, {ours.megabytes:.0f} MB"
    yield "  pg_dump | sha256sum of both", f"{theirs:.2f} s"
    yield "  with a row that differs", f"{narrowed:.2f} s"
    for database in ("source", "target"):
        pg.drop_database(database)


def compare(pg: Cluster, scale: int) -> Iterator[tuple[str, str]]:
    pg.configure(max_locks_per_transaction=1024)
    pg.control("restart")
    yield from contest(pg, 1, scale * 3000)
    yield from contest(pg, scale * 2, 10)
