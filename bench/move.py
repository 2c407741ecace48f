"""Clone beside pgcopydb and pg_dump, and the cutover that follows."""

from __future__ import annotations

import subprocess
from collections.abc import Iterator

from bench.measure import fresh, timed
from bench.scenarios import beside, drop_slots
from tests.harness.cluster import Cluster, wait_for

SHOP = """
CREATE TABLE customers AS SELECT i AS id, md5(i::text) || '@example.org' AS email, 'customer ' || i AS name,
    date '2020-01-01' + i % 2000 AS since FROM generate_series(1, :n * 200) i;
CREATE TABLE orders AS SELECT i::int8 AS id, 1 + (random() * (:n * 200 - 1))::int AS customer,
    (ARRAY['new', 'paid', 'sent'])[1 + i % 3] AS status, timestamptz '2026-01-01 00:00Z' + i * interval '20 s' AS placed
    FROM generate_series(1, :n * 800) i;
CREATE TABLE items AS SELECT i::int8 AS id, (1 + (i - 1) * 2 / 5)::int8 AS order_id, (random() * 5000)::int AS article,
    1 + i % 7 AS count, (random() * 300)::numeric(10, 2) AS price FROM generate_series(1, :n * 2000) i;
ALTER TABLE customers ADD PRIMARY KEY (id);
ALTER TABLE orders ADD PRIMARY KEY (id), ADD FOREIGN KEY (customer) REFERENCES customers;
ALTER TABLE items ADD PRIMARY KEY (id), ADD FOREIGN KEY (order_id) REFERENCES orders;
CREATE INDEX ON orders (customer);
CREATE INDEX ON items (order_id);
VACUUM ANALYZE;"""


def clone(pg: Cluster, scale: int) -> Iterator[tuple[str, str]]:
    sides = ("-dsource", "--target=target")
    spool = pg.root / "spool"
    addresses = ("--source", pg.address("source"), "--target", pg.address("target"))
    commands: dict[str, tuple[object, ...]] = {
        "pgcopydb": ("pgcopydb", "clone", "--dir", pg.root / "pgcopydb", *addresses),
        "pg_dump | psql": ("sh", "-c", f"{pg.bin}/pg_dump source | {pg.bin}/psql -Xq target"),
        "clone": ("changecat", "clone", *sides, "-D", spool),
    }
    best = dict.fromkeys(commands, float("inf"))
    pg.rows("postgres", "CREATE DATABASE source")
    pg.script("source", SHOP, "-v", f"n={scale}")
    for name, command in [*commands.items()] * 2:
        drop_slots(pg)
        for directory in (spool, pg.root / "pgcopydb"):
            fresh(directory)
        pg.drop_database("target")
        pg.script("postgres", "CREATE DATABASE target; CHECKPOINT;")
        usage = timed(pg, *command)
        best[name] = min(best[name], usage.seconds)
    for peer in ("pgcopydb", "pg_dump | psql"):
        yield f"clone of {scale * 3000:,} rows, and {peer}", beside(best["clone"], best[peer])
    yield "its peak memory", f"{usage.megabytes:.0f} MB"

    follower = pg.spawn(*commands["clone"], "--follow", stderr=subprocess.DEVNULL)
    wait_for(lambda: pg.rows("source", "SELECT FROM pg_stat_replication WHERE state = 'streaming'"))
    comparison = min(timed(pg, "changecat", "compare", *sides).seconds for _ in range(2))
    cutover = timed(pg, "changecat", "cutover", *sides, spool).seconds
    follower.wait()
    yield "cutover", f"{cutover:.2f} s, of which the comparison takes {comparison:.2f} s"
