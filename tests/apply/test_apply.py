"""Positions, conflicts, mapping, sequences and privileges."""

import subprocess

import pytest

from tests.conftest import stop
from tests.harness.cluster import wait_for


@pytest.fixture
def table(db):
    db.both("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    db.capture("--no-snapshot")
    return db


def rows(db, name="t"):
    return db.target(f"SELECT * FROM {name} ORDER BY 1")


CONFLICTS = [
    (
        "insert_exists",
        "INSERT INTO t VALUES (3, 'local')",
        "INSERT INTO t VALUES (3, 'new')",
        3,
        (3, "local"),
        (3, "new"),
    ),
    ("update_missing", "DELETE FROM t WHERE id = 2", "UPDATE t SET v = 'new' WHERE id = 2", 2, None, (2, "new")),
    ("delete_missing", "DELETE FROM t WHERE id = 2", "DELETE FROM t WHERE id = 2", 2, None, None),
    (
        "update_exists",
        "INSERT INTO t VALUES (3, 'local')",
        "UPDATE t SET id = 3 WHERE id = 2",
        2,
        (3, "local"),
        (3, "b"),
    ),
    (
        "insert_exists",
        "INSERT INTO t VALUES (3, 'local')",
        "INSERT INTO t VALUES (3); DELETE FROM t WHERE id = 3",
        3,
        None,
        None,
    ),
]


@pytest.mark.parametrize("name, local, remote, key, skipped, replaced", CONFLICTS)
def test_conflicts(table, name, local, remote, key, skipped, replaced):
    table.target(local)
    table.source("INSERT INTO t VALUES (-1, 'first')")
    xid = table.commit(f"INSERT INTO t VALUES (-2, 'beside'); {remote}")
    table.source("INSERT INTO t VALUES (-3, 'last')")
    table.capture()
    before = rows(table)
    table.new_database("start", template="target")

    done = table.pg.attempt("changecat", "apply", "-dtarget", "--dry-run", table.spool)
    assert done.returncode == 1 and done.stdout.decode().startswith(f"conflict {name} ")
    assert rows(table) == before and not table.target("SELECT FROM pg_namespace WHERE nspname = 'changefile'")

    message = table.refused_apply(table.spool)
    assert (
        f"conflict {name} in table public.t, key (id)=({key}), xid {xid}, LSN " in message
        and f"--skip-xid {xid}" in message
    )
    assert rows(table) == [(-1, "first"), *before]
    table.apply("--skip-xid", xid, table.spool)
    assert rows(table) == [(-3, "last"), (-1, "first"), *before]

    for policy, expected in (("skip", skipped), ("replace", replaced)):
        table.new_database("target", template="start")
        assert f"1 conflict {name}" in table.apply("--on-conflict", policy, table.spool)
        assert rows(table)[:3] == [(-3, "last"), (-2, "beside"), (-1, "first")]
        assert rows(table)[-1] == (expected or rows(table)[-1]) and (expected or key not in dict(rows(table)))


def test_a_conflict_late_in_a_large_transaction_undoes_it_all(table):
    table.source("INSERT INTO t SELECT generate_series(10, 20000)")
    table.target("INSERT INTO t VALUES (19999)")
    assert "key (id)=(19999)" in table.refused_apply("--window=50kB", table.capture())
    assert len(rows(table)) == 3


def test_an_end_and_going_on_from_it(table):
    table.source("INSERT INTO t VALUES (3)")
    time = table.now()
    table.source("INSERT INTO t VALUES (4)")
    table.apply("--end", time, table.capture())
    assert len(rows(table)) == 3
    assert "applied 1 transaction" in table.apply(table.spool)
    table.assert_equal()


def test_follow_across_reconnects_until_an_end(table):
    table.start_capture()
    follower = table.pg.spawn("changecat", "apply", "-dtarget", "--follow", table.spool, stderr=subprocess.PIPE)
    for number in range(3, 6):
        table.source(f"INSERT INTO t VALUES ({number})")
        wait_for(lambda: len(rows(table)) == number)
        if number == 3:
            assert "another process is applying" in table.refused_apply(table.spool, status=3)
        table.source("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'changecat'")
    stop(follower)
    assert b"trying again" in follower.stderr.read()
    table.source("DELETE FROM t")
    table.apply("--follow", "--end", table.now(), table.spool)
    assert rows(table) == []


def test_another_selection_needs_another_name(table):
    table.source("INSERT INTO t VALUES (3)")
    table.apply(table.capture())
    assert "another selection" in table.refused_apply("--table=t", table.spool)
    table.target("CREATE TABLE u (LIKE t)")
    table.apply("--map=t=u", "--name=second", table.spool)
    assert rows(table, "u") == [(3, None)]


def test_gaps_and_overlaps(table):
    for number in (3, 4, 5):
        table.source(f"INSERT INTO t VALUES ({number})")
        table.capture()
    first, second, third = table.batches()
    table.apply(first)
    assert "there is a gap" in table.refused_apply(third)
    table.changecat("compact", "-o", table.stream, table.spool)
    assert "overlaps" in table.refused_apply(table.stream)
    table.apply(second, third)
    table.assert_equal()


def test_a_patch_is_applied_once_and_moves_no_position(table):
    table.source("INSERT INTO t VALUES (3)")
    xid = table.commit("INSERT INTO t VALUES (4)")
    assert "as a patch" in table.apply("--xid", xid, table.capture())
    table.changecat("filter", "--xid", xid, "-o", table.stream, table.spool)
    assert "applied before" in table.apply("--xid", xid, table.spool)
    assert "applied before" in table.apply(table.stream)
    assert len(rows(table)) == 3 and not table.target("TABLE changefile.positions")


def test_a_patch_after_a_spool_needs_only_a_run_of_its_own(table):
    table.source("INSERT INTO t VALUES (3)")
    xid = table.commit("INSERT INTO t VALUES (4)")
    table.changecat("undo", "--xid", xid, "-o", table.stream, table.capture())
    said = table.refused_apply(table.spool, table.stream)
    assert "goes on with a patch" in said and "a run of its own" in said and "--name" not in said
    table.apply(table.spool)
    table.apply(table.stream)
    assert [row[0] for row in rows(table)] == [1, 2, 3]


def test_the_hint_gets_past_an_update_with_no_identity(db):
    db.both("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE keyless (n int)")
    db.capture("--no-snapshot")
    db.source("INSERT INTO keyless VALUES (1)")
    xid = db.commit("INSERT INTO t VALUES (1); UPDATE keyless SET n = 2")
    db.source("INSERT INTO t VALUES (2)")
    said = db.refused_apply(db.capture(), status=3)
    assert f"--skip-xid {xid} " in said and "all of that transaction" in said
    db.apply("--skip-xid", xid, db.spool)
    assert rows(db) == [(2,)] and rows(db, "keyless") == [(1,)]

    assert "--exclude-table" in db.refused_apply("--xid", xid, db.spool)
    db.apply("--xid", xid, "--exclude-table=keyless", db.spool)
    assert rows(db) == [(1,), (2,)]


@pytest.mark.parametrize(
    "source_type, target_type, fitting, unfitting",
    [
        ("numeric", "numeric(5,1)", "1.5", "1.55"),
        ("float8", "float4", "0.5", "0.123456789"),
        ("int8", "float8", "7", "9007199254740993"),
        ("timestamp", "timestamp(0)", "2027-01-01 10:00", "2027-01-01 10:00:00.5"),
        ("timestamp", "date", "2027-01-01", "2027-01-01 10:00"),
        ("text", "varchar(3)", "abc", "abc   "),
        ("text", "name", "abc", "x" * 70),
        ("int8", "int2", "7", "70000"),
        ("numeric[]", "numeric(5,1)[]", "{1.5}", "{1.55}"),
    ],
)
def test_a_value_that_would_be_rounded_or_cut(db, source_type, target_type, fitting, unfitting):
    db.source(f"CREATE TABLE t (id int PRIMARY KEY, v {source_type})")
    db.target(f"CREATE TABLE t (id int PRIMARY KEY, v {target_type})")
    db.create_slot()
    db.source(f"INSERT INTO t SELECT i, '{fitting}' FROM generate_series(1, 99) i; INSERT INTO t VALUES (0, NULL)")
    db.source(f"UPDATE t SET v = '{unfitting}' WHERE id > 50")
    message = db.refused_apply(db.receive())
    assert "table public.t, key (id)=(51)" in message and len(rows(db)) == 100
    db.target(message[message.index("ALTER TABLE") :])
    db.apply(db.stream)
    db.assert_equal()


@pytest.mark.parametrize("rule", ["app=copy", "app.*=copy.*", "app.t=copy.t", "APP.T=Copy.T"])
def test_mapping_a_schema_or_table(db, rule):
    db.source("CREATE SCHEMA app; CREATE TABLE app.t (id int PRIMARY KEY); INSERT INTO app.t VALUES (1)")
    db.apply("--sync-schema", "--map", rule, db.capture())
    assert rows(db, "copy.t") == [(1,)]


@pytest.mark.parametrize("rules", [["sale=flat"], ["sale_*=flat"], ["sale_0=flat", "sale_1=flat"]])
@pytest.mark.parametrize("emptying", ["TRUNCATE sale_0", "ALTER TABLE sale ALTER n TYPE int USING n + 1"])
def test_partitions_into_one_table(db, rules, emptying):
    db.source(
        """CREATE TABLE sale (id int PRIMARY KEY, n int) PARTITION BY LIST (id);
           CREATE TABLE sale_0 PARTITION OF sale FOR VALUES IN (1, 2);
           CREATE TABLE sale_1 PARTITION OF sale DEFAULT; INSERT INTO sale VALUES (1, 0), (3, 0)"""
    )
    db.target("CREATE TABLE flat (id int PRIMARY KEY, n int)")
    db.capture()
    db.source("UPDATE sale SET id = 4 WHERE id = 1; INSERT INTO sale VALUES (2, 0)")
    db.source(emptying)
    assert "conflict table_shared" in db.refused_apply(*(f"--map={rule}" for rule in rules), db.capture())
    assert rows(db, "flat") == [(2, 0), (3, 0), (4, 0)]


def test_sequences_keep_ahead_and_never_go_back(db):
    db.both(
        """CREATE SEQUENCE down INCREMENT -1; CREATE TABLE t (a serial PRIMARY KEY, b int GENERATED ALWAYS AS IDENTITY,
           c int DEFAULT nextval('down'), d serial)"""
    )
    db.target("ALTER SEQUENCE t_d_seq RESTART 500")
    db.create_slot()
    db.source("INSERT INTO t SELECT FROM generate_series(1, 70); DELETE FROM t WHERE a > 60")
    db.apply(db.receive())
    assert db.target("INSERT INTO t DEFAULT VALUES RETURNING *") == [(71, 71, -71, 500)]


def test_the_least_grants(table):
    table.target("CREATE ROLE applier LOGIN; CREATE TABLE child (id int REFERENCES t)")
    table.source("TRUNCATE t; INSERT INTO t VALUES (3)")
    table.capture()
    for words in ("CREATE SCHEMA changefile", "session_replication_role", "GRANT SELECT, INSERT"):
        message = table.refused_apply(table.spool, PGUSER="applier")
        assert words in message
        table.target(next(line for line in message.splitlines() if words in line).rpartition(": ")[2])
    table.changecat("apply", "-dtarget", table.spool, PGUSER="applier")
    assert rows(table) == [(3, None)]


def test_no_replica_role_is_needed_where_nothing_fires(table):
    table.target("CREATE ROLE applier LOGIN; CREATE SCHEMA changefile AUTHORIZATION applier; GRANT ALL ON t TO applier")
    table.source("UPDATE t SET id = id + 10")
    table.changecat("apply", "-dtarget", table.capture(), PGUSER="applier")
    table.assert_equal()


def test_triggers_fire_when_asked_for_each_change(table):
    table.target(
        """CREATE TABLE audit (v text); CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
           'BEGIN INSERT INTO public.audit VALUES (NEW.v); RETURN NULL; END';
           CREATE TRIGGER note AFTER UPDATE ON t FOR EACH ROW EXECUTE FUNCTION note()"""
    )
    table.source("UPDATE t SET v = 'x' WHERE id = 1; UPDATE t SET v = 'y' WHERE id = 1")
    table.apply("--fire-triggers", table.capture())
    assert rows(table, "audit") == [("x",), ("y",)]


def test_a_snapshot_does_not_meet_existing_rows(db):
    db.both("CREATE TABLE t (id int); INSERT INTO t VALUES (1)")
    assert "table_not_empty" in db.refused_apply(db.capture())
    db.apply("--on-conflict=replace", db.spool)
    db.assert_equal()


def test_a_rewrite_does_not_discard_the_targets_own_columns(table):
    table.target("ALTER TABLE t ADD own int DEFAULT 5")
    table.source("ALTER TABLE t ALTER v TYPE text USING v || '!'")
    assert "columns_lost" in table.refused_apply(table.capture())
    table.apply("--on-conflict=replace", table.spool)
    table.assert_has_source_rows()


def test_the_fast_path_takes_swaps_and_costs_what_the_window_does(db):
    db.both(
        "CREATE TABLE t (id int PRIMARY KEY, u int UNIQUE); INSERT INTO t SELECT i, i FROM generate_series(1, 50000) i"
    )
    db.create_slot()
    db.source("UPDATE t SET u = -u WHERE id <= 500; UPDATE t SET u = 501 + u WHERE id <= 500")
    db.target("SELECT pg_stat_reset()")
    db.apply(db.receive())
    counts = (
        "SELECT seq_tup_read + idx_tup_fetch, n_tup_del FROM pg_stat_user_tables WHERE relname = 't' AND n_tup_del > 0"
    )
    [(fetched, moved)] = wait_for(lambda: db.target(counts))
    assert moved == 500 and fetched < 2000
    db.assert_equal()
