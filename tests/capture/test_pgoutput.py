"""Capture from pgoutput: the same changes as from our plugin, and a copy wherever DDL leaves a doubt."""

import random
import subprocess
import time

import pytest

from tests.capture.pgoutput import ALL, PGOUTPUT, SAY, assert_follows, await_waiting_for, copied_later
from tests.conftest import stop
from tests.harness.cluster import Cluster, wait_for
from tests.harness.migrations import ROLES, Migrations
from tests.move.moving import cutover_command, follow

SHOP = """CREATE TYPE state AS ENUM ('new', 'paid');
          CREATE TABLE orders (id int PRIMARY KEY, total int CHECK (total < 100), state state DEFAULT 'new');
          CREATE TABLE notes (id int PRIMARY KEY, note text UNIQUE);
          CREATE TABLE events (id int PRIMARY KEY) PARTITION BY RANGE (id);
          INSERT INTO orders VALUES (1, 10), (2, 20); INSERT INTO notes VALUES (1, 'a')"""


def published(db):
    return {name for (name,) in db.source("SELECT tablename FROM pg_publication_tables")}


@pytest.fixture
def shop(db):
    db.source(SHOP)
    db.apply(ALL, db.capture(*PGOUTPUT))
    db.source("INSERT INTO notes VALUES (2, 'b')")
    db.began = db.lsn()
    return db


@pytest.mark.parametrize("other, encoding", [("int", "UTF8"), ("int[]", "LATIN1")], ids=["binary", "text"])
def test_it_gives_the_changes_that_our_plugin_gives(pairs, other, encoding):
    db = pairs(encoding)
    db.source(
        f"""CREATE TABLE t (id int PRIMARY KEY, n numeric, f float8, at timestamptz, i interval, b bytea, j jsonb,
                c char(4), big text, secret text, other {other});
            ALTER TABLE t ALTER big SET STORAGE EXTERNAL; CREATE TABLE whole (LIKE t INCLUDING STORAGE);
            ALTER TABLE whole REPLICA IDENTITY FULL; CREATE TABLE unwanted (v int)"""
    )
    selection = ("--no-snapshot", "--exclude-table=unwanted", "--exclude-column=t.secret")
    ours = ("capture", "-dsource", "-Sours", "--create-slot", "-Enow", "-D", db.directory / "ours", *selection)
    db.changecat(*ours)
    db.capture(*PGOUTPUT, *selection)
    for table in ("t", "whole"):
        db.source(
            f"""INSERT INTO {table} SELECT i, i / 7.0, i / 3.0::float8, now(), '1 mon -2 s', '\\x00ff', '{{"é": 1.0}}',
                'é', repeat('x', 3000000), 'hush' FROM generate_series(1, 4) i; INSERT INTO unwanted VALUES (1)"""
        )
        db.source(f"UPDATE {table} SET n = 'NaN' WHERE id = 1; UPDATE {table} SET id = 9 WHERE id = 2")
        db.source(f"DELETE FROM {table} WHERE id = 3; SELECT pg_logical_emit_message(true, 'in', 'side')")
    db.source("SELECT pg_logical_emit_message(false, 'out', 'side'); SELECT pg_replication_origin_create('far')")
    db.pg.script("source", "SELECT pg_replication_origin_session_setup('far'); TRUNCATE t RESTART IDENTITY;")
    db.changecat(*ours)
    changes = db.changes(db.capture())
    wait_for(lambda: db.pg.attempt("psql", "source", "-c", "SELECT pg_replication_origin_drop('far')").returncode == 0)
    assert len(changes) == 18 and changes == db.changes(db.directory / "ours")
    assert '"far"' in db.changecat("dump", "--format=json", "--op=truncate", db.spool)
    assert db.lines("info", db.spool)[0]["plugin"] == "pgoutput"


@pytest.mark.parametrize(
    "ddl, copied",
    [
        ("ALTER TABLE orders ALTER total TYPE int USING total + 1", {"orders"}),
        ("ALTER TABLE orders ADD at timestamptz DEFAULT now(); ALTER TABLE orders RENAME TO bills", {"bills"}),
        (
            """ALTER TYPE state RENAME VALUE 'new' TO 'old'; ALTER TYPE state ADD VALUE 'new';
            INSERT INTO orders VALUES (3, 3, 'new')""",
            {"orders"},
        ),
        (
            """ALTER TYPE state RENAME TO phase; ALTER TYPE phase ADD VALUE 'sent' BEFORE 'paid';
            INSERT INTO orders VALUES (3, 3, 'sent')""",
            {"orders"},
        ),
        ("ALTER TABLE orders DROP CONSTRAINT orders_total_check; UPDATE orders SET total = 500", {"orders"}),
        ("CREATE TABLE early PARTITION OF events DEFAULT; INSERT INTO events VALUES (1)", {"early"}),
        ("ALTER PUBLICATION changecat_s DROP TABLE orders; UPDATE orders SET total = 0", {"orders"}),
        ("DROP TABLE orders; CREATE TABLE orders AS SELECT 1 id; ALTER TABLE orders ADD PRIMARY KEY (id)", {"orders"}),
        ("VACUUM FULL; ANALYZE; CREATE UNIQUE INDEX ON orders (total); CREATE VIEW v AS TABLE orders", set()),
    ],
    ids=["using", "default", "label", "type", "check", "partition", "unpublished", "replaced", "harmless"],
)
def test_ddl_while_capture_is_down(shop, ddl, copied):
    shop.pg.script("source", f"{ddl}; INSERT INTO notes VALUES (3, 'c');")
    assert_follows(shop)
    assert copied_later(shop) == copied


MANY = "INSERT INTO notes SELECT i, i FROM generate_series({0}, {0} + 2000) i"


def test_transactions_are_taken_while_they_are_open(shop):
    process = shop.start_capture()
    with shop.pg.session("source") as first, shop.pg.session("source") as second:
        first(f"BEGIN; {MANY.format(10000)}; SAVEPOINT a; {MANY.format(20000)}; SAVEPOINT b; {MANY.format(30000)}")
        second(f"BEGIN; {MANY.format(40000)}")
        wait_for(lambda: shop.source("SELECT FROM pg_stat_replication_slots WHERE stream_txns >= 2"))
        shop.source("UPDATE orders SET total = 1")
        first(f"RELEASE b; ROLLBACK TO a; {MANY.format(50000)}")
        second("ROLLBACK")
        first("COMMIT")
    stop(process)
    assert_follows(shop)
    assert not copied_later(shop)


def test_a_savepoint_that_was_spilled_before_it_was_sent_is_rolled_back(shop):
    """The server sends no abort for it, and does not describe the table again."""
    sent = "SELECT FROM pg_stat_replication_slots WHERE stream_txns > 0"
    with shop.pg.session("source") as rows:
        rows("BEGIN; SAVEPOINT kept; DELETE FROM orders WHERE id = 1; SAVEPOINT a")
        rows("INSERT INTO notes SELECT i, i FROM generate_series(10000, 15000) i")
        shop.commit("SELECT")
        shop.capture()
        shop.source("SELECT pg_stat_reset_replication_slot('s')")
        rows("INSERT INTO notes VALUES (5, 'undone')")
        process = shop.start_capture()
        shop.source("UPDATE orders SET total = 1 WHERE id = 2")
        wait_for(lambda: shop.source(sent))
        rows("ROLLBACK TO a; INSERT INTO notes VALUES (6, 'kept'); COMMIT")
    stop(process)
    assert_follows(shop)
    assert not copied_later(shop)


SWAP_LABELS = "ALTER TYPE state RENAME VALUE 'new' TO 'old'; ALTER TYPE state RENAME VALUE 'paid' TO 'new'"


def test_a_look_on_a_standby_does_not_speak_for_what_was_open(own_pair):
    db = own_pair()
    if db.pg.major < 16:
        pytest.skip("a standby cannot decode")
    db.source(SHOP + "; CREATE PUBLICATION p FOR ALL TABLES")
    with Cluster(copy_of=db.pg, hot_standby_feedback="on") as standby, db.pg.session("source") as rows:
        standby.spawn("changecat", *db.capture_command(*PGOUTPUT, "--publication=p"))
        wait_for(lambda: db.source("SELECT pg_log_standby_snapshot()") and db.batches(), pause=0.1)
        rows(f"BEGIN; {SWAP_LABELS}; INSERT INTO orders VALUES (3, 3, 'new')")
        db.source("INSERT INTO notes VALUES (2, 'b')")
        wait_for(lambda: "'b'" in db.changecat("dump", db.spool))
        rows("COMMIT")
        db.source("INSERT INTO notes VALUES (3, 'c')")
        wait_for(lambda: db.source("SELECT pg_log_standby_snapshot()") and "'c'" in db.changecat("dump", db.spool))
    assert "insert" not in {line["op"] for line in db.changes("--table=orders", db.spool)}


@pytest.mark.parametrize(
    "ddl",
    [
        f"SAVEPOINT a; {SWAP_LABELS}; RELEASE a",
        "ALTER TYPE place ADD ATTRIBUTE z int",
        "ALTER TYPE place DROP ATTRIBUTE x",
        "ALTER PUBLICATION changecat_s DROP TABLE orders",
        "ALTER PUBLICATION changecat_s SET (publish = update)",
    ],
    ids=["labels", "added", "dropped", "unpublished", "operations"],
)
def test_ddl_that_is_decoded_before_it_is_visible(own_pair, ddl):
    """It locks no table, so a writer can commit after it, and be visible first."""
    db = own_pair(synchronous_standby_names="absent", synchronous_commit="local")
    db.source(f"{SHOP}; CREATE TYPE place AS (x int, y int); ALTER TABLE orders ADD place place")
    process = db.start_capture(*PGOUTPUT)
    db.began = db.lsn()
    with db.pg.session("source") as writer:
        writer("SELECT '(0,0)'::place")
        writer("BEGIN; INSERT INTO orders VALUES (3, 3, 'new', '(1,2)'); UPDATE notes SET note = 'b'")
        db.pg.spawn("psql", "source", "-c", f"BEGIN; SET synchronous_commit = on; {ddl}; COMMIT")
        [(waiting,)] = wait_for(lambda: db.source("SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'"))
        writer("COMMIT")
    time.sleep(0.5)
    db.source(f"SELECT pg_cancel_backend({waiting})")
    stop(process)
    db.source("ALTER PUBLICATION changecat_s SET (publish = 'insert, update, delete, truncate')")
    assert_follows(db)
    assert db.changes("--table=orders", "--start", db.began, db.spool)[0]["op"] == "stale"


def test_ddl_that_is_rolled_back_before_a_look_takes_no_snapshot(shop):
    shop.pg.script("source", f"BEGIN; {SWAP_LABELS}; ALTER PUBLICATION changecat_s DROP TABLE notes; ROLLBACK;")
    with shop.pg.session("source") as rows:
        rows("BEGIN; DROP TABLE orders")
        assert "snapshot" not in shop.said(*shop.capture_command("-Enow"))


def test_a_function_that_a_table_relies_on_is_replaced(db):
    times = "CREATE OR REPLACE FUNCTION times(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 * {}'"
    db.source(
        f"""{times.format(0)}; CREATE FUNCTION outer_one(int) RETURNS int IMMUTABLE LANGUAGE sql
                AS 'SELECT public.times($1)';
            CREATE DOMAIN low AS int CHECK (times(VALUE) <> 1 AND times(VALUE) + VALUE <> 1);
            CREATE TABLE generated (id int PRIMARY KEY, v int GENERATED ALWAYS AS (outer_one(id)) STORED);
            CREATE TABLE checked (id int PRIMARY KEY CHECK (outer_one(id) + id <> 1));
            CREATE TABLE typed (id low PRIMARY KEY); CREATE TABLE other (id int PRIMARY KEY DEFAULT times(1))"""
    )
    db.apply(ALL, db.capture(*PGOUTPUT))
    db.source(times.format(3))
    db.began = db.lsn()
    for table in ("generated", "checked", "typed", "other"):
        db.source(f"INSERT INTO {table} VALUES (1), (2)")
    assert_follows(db)
    assert copied_later(db) == {"generated", "checked", "typed"}


def test_a_message_that_is_rolled_back_in_a_large_transaction(shop):
    undone = f"SAVEPOINT a; {SAY.format('undone')}; {MANY.format(20000)}; ROLLBACK TO a"
    shop.pg.script("source", f"BEGIN; {MANY.format(10000)}; {SAY.format('kept')}; {undone}; COMMIT;")
    assert_follows(shop)
    text = shop.changecat("dump", "--op=message", shop.spool)
    assert text.count("kept") == 1 and "undone" not in text


def test_the_origin_of_a_large_transaction_that_begins_with_a_message(shop):
    process = shop.start_capture()
    shop.source("SELECT pg_replication_origin_create('far')")
    setup = "SELECT pg_replication_origin_session_setup('far')"
    shop.pg.script("source", f"{setup}; BEGIN; {SAY.format('first')}; {MANY.format(10000)}; COMMIT;")
    wait_for(lambda: '"far"' in shop.changecat("dump", "--format=json", "--op=message", shop.spool))
    stop(process)
    wait_for(
        lambda: shop.pg.attempt("psql", "source", "-c", "SELECT pg_replication_origin_drop('far')").returncode == 0
    )


def test_a_slot_for_prepared_transactions_is_copied(db):
    db.both(SHOP)
    db.source("CREATE PUBLICATION p FOR ALL TABLES")
    db.source("SELECT pg_create_logical_replication_slot('old', 'pgoutput', false, true)")
    db.pg.script("source", "BEGIN; DELETE FROM notes; PREPARE TRANSACTION 'x'; COMMIT PREPARED 'x';")
    said = db.refused("capture", "-dsource", "-Sold", *PGOUTPUT, "--publication=p", "-D", db.spool)
    assert "prepared" in said and "--from-slot" in said
    db.apply(db.capture(*PGOUTPUT, "--from-slot=old", "--publication=p"))
    db.assert_equal()


def test_clone_lists_all_that_keeps_it_from_publishing(db):
    db.source("CREATE ROLE app LOGIN REPLICATION IN ROLE pg_read_all_data; CREATE TABLE log (v int)")
    db.source("CREATE PUBLICATION few")
    command = ("clone", "-d", db.pg.address("source", "app"), "--target=target", *PGOUTPUT, "-D", db.spool)
    said = db.refused(*command)
    assert all(s in said for s in ("GRANT CREATE ON DATABASE", "GRANT postgres TO app", "REPLICA IDENTITY FULL"))
    assert "ALTER PUBLICATION few ADD TABLE ONLY public.log;" in db.refused(*command, "--publication=few")


def test_a_label_that_is_renamed_under_a_writer_while_the_slot_is_made(db):
    db.source(SHOP)
    with db.pg.session("source") as writer, db.pg.session("source") as renamer:
        writer("BEGIN; SELECT txid_current()")
        process = db.pg.spawn("changecat", *db.capture_command(*PGOUTPUT, "-Enow"))
        await_waiting_for(db, writer)
        renamer("BEGIN; SELECT txid_current()")
        writer("COMMIT")
        await_waiting_for(db, renamer)
        writer("BEGIN; INSERT INTO orders VALUES (3, 3, 'new')")
        renamer("ALTER TYPE state RENAME VALUE 'new' TO 'old'; ALTER TYPE state RENAME VALUE 'paid' TO 'new'; COMMIT")
        await_waiting_for(db, writer)
        writer("COMMIT")
    assert process.wait() == 0
    assert_follows(db)


@pytest.mark.parametrize("is_first", [True, False], ids=["first", "later"])
def test_a_publication_that_is_narrowed_while_the_slot_is_made(db, is_first):
    db.source(f"{SHOP}; CREATE PUBLICATION p FOR ALL TABLES")
    command = db.capture_command(*PGOUTPUT, "--publication=p", "-Enow")
    if not is_first:
        db.changecat(*command)
        db.source("CREATE VIEW v AS SELECT")
    with db.pg.session("source") as owner:
        owner("BEGIN; ALTER PUBLICATION p SET (publish = update)")
        process = db.pg.spawn("changecat", *command, stderr=subprocess.PIPE)
        wait_for(lambda: db.source("SELECT FROM pg_locks WHERE NOT granted"))
        owner("COMMIT")
    assert b"omits operations" in process.stderr.read()
    db.source("INSERT INTO notes VALUES (2, 'b')")
    db.source("ALTER PUBLICATION p SET (publish = 'insert, update, delete, truncate')")
    db.changecat(*command)
    assert_follows(db)


def test_a_new_column_whose_type_has_no_binary_form(db):
    db.source("CREATE TABLE t (id int PRIMARY KEY)")
    db.capture(*PGOUTPUT)
    db.pg.script("source", "ALTER TABLE t ADD acl aclitem[]; INSERT INTO t VALUES (1, '{=r/postgres}');")
    assert_follows(db)


def test_what_is_no_ddl_takes_no_snapshot(shop):
    shop.pg.script("source", "VACUUM FULL; ANALYZE; TRUNCATE orders; CREATE TEMP TABLE t (id serial PRIMARY KEY);")
    assert "snapshot" not in shop.said(*shop.capture_command("-Enow"))


def test_a_change_that_is_taken_back_still_counts(shop):
    shop.pg.script(
        "source",
        """ALTER TYPE state RENAME VALUE 'paid' TO 'other'; UPDATE orders SET state = 'other';
           ALTER TYPE state RENAME VALUE 'other' TO 'paid';""",
    )
    assert_follows(shop)


def test_a_table_without_identity_is_never_published(shop):
    process = shop.start_capture()
    shop.source("CREATE TABLE log (v int); INSERT INTO log VALUES (1); ALTER TABLE notes DROP CONSTRAINT notes_pkey")
    wait_for(lambda: published(shop) == {"orders"})
    shop.source("UPDATE log SET v = 2; UPDATE notes SET id = id + 1")
    stop(process)
    assert "ALTER TABLE public.log REPLICA IDENTITY FULL" in shop.said(*shop.capture_command("-Enow"))
    assert "stale" in shop.refused_apply(ALL, shop.spool, status=3)
    shop.source("ALTER TABLE log REPLICA IDENTITY FULL; ALTER TABLE notes ADD PRIMARY KEY (id)")
    assert_follows(shop)


def test_undo_is_refused_where_ddl_may_be_part_of_the_mistake(shop):
    plain = shop.commit("DELETE FROM orders")
    shop.capture()
    mixed = shop.commit("DELETE FROM notes; CREATE TABLE more (id int PRIMARY KEY)")
    patch = shop.directory / "patch.chg"
    assert "stale stretch" in shop.refused("undo", "--xid", mixed, "-o", patch, shop.capture())
    shop.changecat("undo", "--xid", mixed, "--partial", "-o", shop.directory / "part.chg", shop.spool)
    shop.changecat("undo", "--xid", plain, "-o", patch, shop.spool)
    shop.changecat("apply", "-dsource", patch)
    assert shop.source("SELECT id FROM orders ORDER BY 1") == [(1,), (2,)]


def test_a_table_that_is_renamed_out_of_the_selection_stays_on_the_target(db):
    db.source(SHOP)
    db.apply(ALL, db.capture(*PGOUTPUT, "--table=notes,ord*"))
    db.source("ALTER TABLE orders RENAME TO bills; ALTER TABLE events RENAME TO order_events")
    db.apply(ALL, db.capture())
    assert published(db) == {"notes"}
    assert db.target("SELECT count(*) FROM pg_tables WHERE tablename IN ('orders', 'bills', 'order_events')") == [(2,)]


def test_another_selection(db):
    db.source(SHOP + "; CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1)")
    db.apply(ALL, db.capture(*PGOUTPUT, "--table=notes,orders"))
    db.source("INSERT INTO notes VALUES (2, 'hush'); INSERT INTO orders VALUES (77, 7)")
    db.capture("--change-selection", "--table=notes,later", "--exclude-column=notes.note")
    db.source("INSERT INTO notes VALUES (3, 'hush too'); INSERT INTO later VALUES (2)")
    db.apply(ALL, db.capture())
    assert published(db) == {"notes", "later"} and "hush" not in db.changecat("dump", db.spool)
    counts = "SELECT (SELECT count(*) FROM notes), (SELECT count(*) FROM later), count(*) FROM orders"
    assert db.target(counts) == [(3, 2, 2)]
    db.capture("--change-selection")
    db.apply(ALL, db.spool)
    db.assert_equal()


def test_generated_columns_are_never_null(db):
    db.source("CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED)")
    db.capture(*PGOUTPUT)
    db.source("INSERT INTO t VALUES (4)")
    assert [line["new"] for line in db.changes(db.capture()) if "new" in line] == [{"id": 4, "twice": 8}]


def test_undo_does_not_pass_over_a_table_whose_rows_were_not_sent(db):
    db.source("CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED)")
    db.source("CREATE TABLE u (id int PRIMARY KEY); CREATE PUBLICATION p FOR TABLE t, u")
    db.capture(*PGOUTPUT, "--publication=p")
    xid = db.commit("INSERT INTO t VALUES (1); INSERT INTO u VALUES (1)")
    assert "public.t, which was stale" in db.refused("undo", "--xid", xid, "-o", db.directory / "patch", db.capture())


def test_the_hint_for_a_missing_plugin(db):
    db.source(f"ALTER DATABASE source SET dynamic_library_path = '{db.directory}'")
    assert "--plugin pgoutput" in db.refused(*db.capture_command())


def test_refusals_come_before_the_source_is_changed(db):
    db.source("CREATE TABLE log (v int); CREATE TABLE t (id int PRIMARY KEY)")
    command = db.capture_command("-Enow", *PGOUTPUT)
    statement = db.refused(*command).rpartition("run: ")[2]
    assert not db.source("TABLE pg_publication") + db.source("TABLE pg_replication_slots")
    db.source(statement)
    db.source("CREATE PUBLICATION few FOR TABLE t; CREATE PUBLICATION some_ops WITH (publish = insert)")
    assert "omits operations" in db.refused(*command, "--publication=some_ops")
    assert "does not exist" in db.refused(*command, "--publication=none")
    db.source(db.refused(*command, "--publication=few").rpartition("run: ")[2])
    db.changecat(*command, "--publication=few")
    assert "fed by pgoutput" in db.refused(*db.capture_command("--plugin=pgrepack_fmt"))
    db.changecat("capture", "-dsource", "-D", db.spool, "--drop-slot")
    assert published(db) == {"t", "log"}


def test_from_an_older_slot(db):
    db.both(SHOP)
    db.source("CREATE PUBLICATION p FOR ALL TABLES")
    db.create_slot("old", "pgoutput")
    db.source("INSERT INTO notes VALUES (2, 'b'); ALTER TABLE orders ALTER total TYPE int USING 7")
    assert "--publication" in db.refused(*db.capture_command(*PGOUTPUT, "--from-slot=old"))
    db.apply(db.capture(*PGOUTPUT, "--from-slot=old", "--publication=p"))
    db.assert_equal()
    assert [line["table"] for line in db.changes(db.spool) if line["op"] == "replace"] == ["orders"]


def test_a_reseed(shop):
    shop.source("SELECT pg_drop_replication_slot('s'); ALTER TABLE notes RENAME note TO text; DROP TABLE events")
    shop.capture("--reseed")
    shop.source("UPDATE notes SET text = text || '!'")
    assert_follows(shop)


def test_kills_under_pgbench_with_no_superuser(db, seed):
    db.source("CREATE ROLE app LOGIN REPLICATION; GRANT CREATE ON DATABASE source TO app")
    db.source("GRANT CREATE ON SCHEMA public TO app")
    db.pg.run("pgbench", "-Uapp", "-iq", "source")
    db.source("ALTER TABLE pgbench_history REPLICA IDENTITY FULL")
    capture = ("capture", "-d", db.pg.address("source", "app"), "-Ss", "--create-slot", *PGOUTPUT, "-D", db.spool)
    load = db.pg.spawn("pgbench", "-Uapp", "-nc2", "-R300", "-T60", "source")
    r = random.Random(seed)
    for turn in range(12):
        process = db.pg.spawn("changecat", *capture, stderr=subprocess.PIPE)
        time.sleep(r.uniform(0.05, 0.5))
        if turn % 3 == 0:
            create = f"ALTER TABLE pgbench_tellers ADD c{turn} int DEFAULT {turn}; CREATE TABLE t{turn} (id int)"
            give_key = f"ALTER TABLE t{turn} ADD PRIMARY KEY (id); INSERT INTO t{turn} VALUES (1)"
            # A first start that meets a table with no key is refused.
            for transaction in (create, give_key) if len(db.batches()) > 1 else (f"{create}; {give_key}",):
                db.source(transaction, "app")
        time.sleep(r.uniform(0, 0.1))
        assert process.poll() is None, process.stderr.read()
        process.kill()
        process.wait()
    assert load.poll() is None
    db.pg.end_children()
    db.changecat(*capture, "-Enow")
    db.changecat("verify", db.spool)
    db.apply(ALL, "--trust=app", db.spool)
    db.assert_equal()
    db.changecat("capture", "-d", db.pg.address("source", "app"), "-D", db.spool, "--drop-slot")
    assert not db.source("TABLE pg_publication")


def test_random_migrations_with_no_superuser(db, seed):
    give_identities = """SELECT format('ALTER TABLE %s REPLICA IDENTITY FULL', oid::regclass) FROM pg_class
                         WHERE relkind = 'r' AND oid >= 16384 AND relreplident <> 'f' AND NOT EXISTS (
                             SELECT FROM pg_index WHERE indrelid = pg_class.oid AND indimmediate
                             AND CASE relreplident WHEN 'd' THEN indisprimary ELSE indisreplident END) \\gexec"""
    trust = ("--trust", ",".join(ROLES))
    history = Migrations(db.pg, seed)
    history.leave_out("SET UNLOGGED")
    db.source(f"CREATE ROLE app LOGIN REPLICATION BYPASSRLS IN ROLE postgres, {', '.join(ROLES)}")
    try:
        for _ in range(4):
            history.play(150)
            db.pg.script("source", give_identities)
            db.changecat(*db.capture_command("-Enow", *PGOUTPUT, *trust), PGUSER="app")
            assert_follows(db, *trust)
    finally:
        history.close()
        print("\n".join(history.log))


def test_a_clone_follows_ddl_until_its_cutover(db):
    db.source(SHOP)
    process = follow(db, *PGOUTPUT)
    db.source("ALTER TABLE orders ADD note text DEFAULT 'x'; CREATE INDEX ON notes (note, id)")
    db.changecat("compare", "-dsource", "--target=target", db.spool)
    db.source("CREATE VIEW late AS TABLE orders")
    done = db.pg.attempt("changecat", *cutover_command(db, "--drop-slot"))
    assert done.returncode == 0 and b"not follow" not in done.stdout + done.stderr, done.stderr.decode()
    assert process.wait(timeout=30) == 0
    db.assert_equal()
    db.assert_same_schema()
