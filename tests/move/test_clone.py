"""Clone: the load, kills at each stage, and what it refuses."""

import os
import signal
import subprocess
import time

import pytest

from tests.conftest import stop
from tests.harness.cluster import Cluster, wait_for
from tests.harness.migrations import ROLES, Migrations
from tests.move.moving import clone_command, follow, is_loaded, start_clone

SHOP = """
    CREATE TYPE state AS ENUM ('new', 'paid'); CREATE TYPE step AS (reached state, at date);
    CREATE TABLE customers (id serial PRIMARY KEY, email text UNIQUE);
    CREATE TABLE orders (id bigint GENERATED ALWAYS AS IDENTITY, customer int REFERENCES customers, state state,
        total numeric CHECK (total >= 0), PRIMARY KEY (id)) PARTITION BY HASH (id);
    CREATE TABLE orders_0 PARTITION OF orders FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE orders_1 PARTITION OF orders FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    CREATE INDEX ON orders (customer) WITH (fillfactor = 80);
    INSERT INTO customers (email) SELECT 'c' || i FROM generate_series(1, 300) i;
    INSERT INTO orders (customer, state, total) SELECT 1 + i % 300, 'paid', i FROM generate_series(1, 3000) i;
    CREATE TABLE notes (customer int REFERENCES customers); INSERT INTO notes VALUES (1);
    CREATE MATERIALIZED VIEW totals AS SELECT customer, sum(total) FROM orders GROUP BY 1;
    CREATE UNIQUE INDEX ON totals (customer)"""

# Each stands in the way of one stage on the target, for as long as a test holds lock 1.
GATE = """CREATE FUNCTION gate(int) RETURNS int IMMUTABLE LANGUAGE sql
          AS 'SELECT $1 FROM pg_catalog.pg_advisory_xact_lock_shared(1)';
          CREATE DOMAIN gated AS int CHECK (public.gate(VALUE) > 0);"""
GATES = {
    "rows": "CREATE TABLE slow (v gated PRIMARY KEY); INSERT INTO slow VALUES (1)",
    "indexes": "CREATE INDEX ON customers (gate(id))",
    "the rest": "CREATE MATERIALIZED VIEW slow AS SELECT gate(id) FROM customers",
}


def assert_cloned(db):
    db.assert_equal()
    db.assert_same_schema()
    assert not db.target("TABLE changefile.loads")


def await_gate(db):
    wait_for(lambda: db.target("SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"))


def test_it_copies_everything_and_catches_up(db):
    db.source(SHOP)
    said = db.said(*clone_command(db))
    assert_cloned(db)
    assert db.target("TABLE totals ORDER BY 1") == db.source("TABLE totals ORDER BY 1")
    assert len(db.target("SELECT DISTINCT tablename FROM pg_stats WHERE schemaname = 'public'")) == 6
    assert db.target("INSERT INTO customers (email) VALUES ('next') RETURNING id") == [(301,)]
    db.target("DELETE FROM customers WHERE id = 301")

    db.source("ALTER TABLE orders ADD note text; UPDATE orders SET note = 'later' WHERE id < 9")
    db.changecat(*clone_command(db))
    assert_cloned(db)
    assert sum(file.stat().st_size for file in db.batches()) < 2000
    db.pg.run("sh", "-c", said.splitlines()[-1])
    assert not db.source("TABLE pg_replication_slots")


def test_an_empty_source(db):
    db.changecat(*clone_command(db))
    db.source(SHOP)
    db.changecat(*clone_command(db))
    db.assert_equal()
    db.assert_same_schema()


def test_rows_go_in_on_several_connections(db):
    db.source("CREATE TABLE t AS SELECT i, repeat('x', 500) FROM generate_series(1, 60000) i")
    db.changecat(*clone_command(db, "-j3"))
    db.assert_equal()
    assert db.target("SELECT count(DISTINCT xmin::text) > 3 FROM t") == [(True,)]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize("stage", GATES)
def test_it_resumes_at_each_stage(db, stage, ending):
    db.source(f"{SHOP}; {GATE} {GATES[stage]}")
    with db.pg.connect("target").cursor() as gate:
        gate.execute("SELECT pg_advisory_lock(1)")
        process = start_clone(db)
        await_gate(db)
        wait_for(lambda: db.lines("status", db.spool)[0]["ready"])
        process.send_signal(ending)
        assert process.wait() == (3 if ending == signal.SIGTERM else -ending) and not is_loaded(db)
        gate.execute("SELECT pg_advisory_unlock(1)")
    db.source("INSERT INTO customers (email) VALUES ('meanwhile')")
    assert ("rows already" in db.said(*clone_command(db))) == (stage != "rows")
    assert_cloned(db)


def kill_at_gate(db):
    with db.pg.connect("target").cursor() as gate:
        gate.execute("SELECT pg_advisory_lock(1)")
        process = start_clone(db)
        await_gate(db)
        wait_for(lambda: db.lines("status", db.spool)[0]["ready"])
        process.kill()
        gate.execute("SELECT pg_advisory_unlock(1)")


@pytest.mark.parametrize("statement", ["DROP SCHEMA public CASCADE", "TRUNCATE orders"])
def test_it_loads_again_what_was_removed_meanwhile(db, statement):
    db.source(f"{SHOP}; {GATE} {GATES['indexes']}")
    kill_at_gate(db)
    db.target(statement)
    db.changecat(*clone_command(db))
    db.assert_equal()


def test_it_removes_only_its_own(db):
    db.source(f"CREATE SCHEMA app; {GATE} {GATES['rows']}; CREATE TABLE t AS SELECT 1 AS id")
    kill_at_gate(db)
    db.target("CREATE TABLE app.own AS SELECT 7 AS v; DROP TABLE t; CREATE TABLE t AS SELECT 2 AS id")
    for _ in range(2):
        assert "table_not_empty" in db.refused(*clone_command(db))
    assert db.target("TABLE app.own UNION ALL TABLE t") == [(7,), (2,)]


def test_it_waits_for_the_last_rows_of_a_killed_load(db):
    db.both(f"{GATE} CREATE TABLE bag (v gated)")
    db.source("INSERT INTO bag VALUES (1)")
    kill_at_gate(db)
    with db.pg.session("target") as late:
        late("BEGIN; INSERT INTO bag VALUES (1)")
        process = start_clone(db)
        wait_for(lambda: process.poll() is not None or db.target("SELECT FROM pg_locks WHERE NOT granted"))
        late("COMMIT")
    assert process.wait() == 0
    assert_cloned(db)


def test_a_new_snapshot_replaces_a_half_loaded_one(db):
    db.both("CREATE TABLE there (id int PRIMARY KEY)")
    db.source(f"{SHOP}; {GATE} {GATES['indexes']}; INSERT INTO there VALUES (1); CREATE SCHEMA gone")
    kill_at_gate(db)
    db.changecat("capture", "-dsource", "-D", db.spool, "--drop-slot")
    db.source("DROP MATERIALIZED VIEW totals; DROP SCHEMA gone; ALTER TABLE orders DROP state; DROP TYPE step, state")
    db.spool = db.directory / "another"
    assert "unfinished load" in db.said(*clone_command(db))
    assert_cloned(db)


def test_a_row_that_the_target_refuses_is_named(db):
    db.source("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 100)")
    db.target("CREATE TABLE t (id int PRIMARY KEY CONSTRAINT small CHECK (id <> 77))")
    assert "contains (77)" in db.refused(*clone_command(db))
    db.target("ALTER TABLE t DROP CONSTRAINT small")
    db.changecat(*clone_command(db))
    assert_cloned(db)


def test_it_takes_no_archive_and_no_second_directory(db):
    db.source("CREATE TABLE t AS SELECT 1 AS id")
    db.capture()
    assert "not made by a clone" in db.refused(*clone_command(db))
    db.spool = db.directory / "first"
    process = follow(db)
    assert "locked" in db.refused(*clone_command(db), status=3)
    stop(process)
    db.spool = db.directory / "second"
    assert "is not its spool" in db.refused(*clone_command(db))


def test_a_table_with_no_key_is_copied_again(db):
    db.source("CREATE TABLE t AS SELECT generate_series(1, 9) AS id")
    db.changecat(*clone_command(db))
    db.source("UPDATE t SET id = -id")
    db.changecat(*clone_command(db))
    db.assert_equal()


def test_migrations_while_it_loads(db, seed):
    options = ("--trust", ",".join(ROLES))
    history = Migrations(db.pg, seed)
    try:
        history.play(150)
        for _ in range(3):
            process = start_clone(db, *options)
            history.play(40)
            time.sleep(history.r.uniform(0, 0.5))
            process.kill()
    finally:
        history.close()
    db.changecat(*clone_command(db, *options))
    db.assert_equal()
    db.assert_same_schema()


def test_to_another_version_under_load(own_pair, long):
    """With no other server at hand, the target is one of the same version."""
    db = own_pair()
    db.pg.run("pgbench", "-iq", "--foreign-keys", "source")
    with Cluster(os.environ.get("OTHER_PG_BINDIR")) as new:
        new.rows("postgres", "CREATE DATABASE target")
        sides = ("-dsource", "--target", new.address("target"))
        load = db.pg.spawn("pgbench", "-n", "-R200", "-T600", "source")
        for turn, stage in enumerate(["", "loading their rows", "making indexes", "following"] * (5 if long else 1)):
            process = db.pg.spawn("changecat", "clone", *sides, "-D", db.spool, "--follow", stderr=subprocess.PIPE)
            db.source(f"ALTER TABLE pgbench_tellers ADD c{turn} int DEFAULT {turn}; CREATE TABLE t{turn} (id serial)")
            assert any(stage in (said := line.decode()) or "following" in said for line in process.stderr) or not stage
            process.kill()
        follower = db.pg.spawn("changecat", "clone", *sides, "-D", db.spool, "--follow")
        db.source("ALTER TABLE pgbench_branches ALTER bbalance TYPE bigint; CREATE INDEX ON pgbench_history (aid)")
        db.changecat("compare", *sides, db.spool)
        load.kill()
        wait_for(lambda: not db.source("SELECT FROM pg_stat_activity WHERE application_name = 'pgbench'"))
        assert "It is safe" in db.changecat("cutover", *sides, db.spool)
        assert follower.wait() == 0 and new.contents("target") == db.pg.contents("source")
        new.run("pgbench", "-n", "-t20", "target")
