"""Targets of a spool that heals: stale stretches, later snapshots, epochs and selections. Scripts too."""

import re
import subprocess

import pytest

from tests.conftest import stop
from tests.harness.cluster import wait_for

TABLES = """CREATE TABLE a (id int PRIMARY KEY, v text); CREATE TABLE log (n int);
            INSERT INTO a VALUES (1, 'one'); INSERT INTO log VALUES (1), (1), (2)"""
STALE = "INSERT INTO a VALUES (2); DELETE FROM log WHERE n = 2"
SYNC, ALL = "--sync-schema", "--sync-schema=all"
DROP_SLOT = "SELECT pg_drop_replication_slot('s')"


@pytest.fixture
def two(db):
    db.source(TABLES)
    return db


def capture_unhealed(db):
    return db.capture("--endpos", db.pg.wal_end("source"))


def resnapshot(db, tables):
    db.changecat("resnapshot", "-dsource", "--table", tables, db.spool)
    return db.spool


def ids(db, table="a"):
    return [number for (number,) in db.target(f"SELECT id FROM {table} ORDER BY 1")]


def hinted_statements(said):
    return "".join(re.findall(r"\b(?:ALTER|CREATE) .*;", said))


def replay(db, *arguments):
    db.new_database("target")
    db.pg.script("target", db.pg.run("changecat", "dump", "--format=sql", *arguments))


def test_the_target_stays_before_a_stretch_until_the_hint_is_followed(two):
    two.target(TABLES)
    two.capture("--no-snapshot")
    for change in ("INSERT INTO a VALUES (0)", STALE, "INSERT INTO a VALUES (3)"):
        two.source(change)
    two.capture()
    dry = two.pg.attempt("changecat", "apply", "-dtarget", "--dry-run", two.spool)
    assert dry.returncode == 3 and b"public.a: 1 inserted" in dry.stdout and ids(two) == [1]
    said = two.refused_apply(two.spool, status=3)
    assert "public.log is stale: it has no replica identity" in said and ids(two) == [0, 1]
    inside = two.lsn()
    resnapshot(two, re.search(r"resnapshot --table (\S+)\"", said)[1])
    assert "Give an --end" in two.refused_apply("--end", inside, two.spool, status=3) and ids(two) == [0, 1]
    assert "would apply 3 transactions" in two.apply("--dry-run", two.spool)
    two.apply("--window=1kB", two.spool)
    two.assert_equal()


def test_a_failure_inside_a_stretch_commits_none_of_it(two):
    two.apply(SYNC, two.capture())
    two.target("INSERT INTO a VALUES (4)")
    for change in ("INSERT INTO a VALUES (0)", STALE, "INSERT INTO a VALUES (3)", "INSERT INTO a VALUES (4)"):
        two.source(change)
    assert "insert_exists" in two.refused_apply(two.capture()) and ids(two) == [0, 1, 4]
    two.apply("--on-conflict=replace", two.spool)
    two.assert_equal()


def test_a_follower_waits_with_nothing_open(two):
    two.apply(SYNC, two.capture())
    two.source(STALE)
    follower = two.pg.spawn("changecat", "apply", "-dtarget", "-f", capture_unhealed(two), stderr=subprocess.PIPE)
    assert b"waiting for a snapshot of table public.log" in follower.stderr.readline()
    assert not two.target("SELECT FROM pg_stat_activity WHERE application_name = 'changecat' AND state <> 'idle'")
    assert ids(two) == [1]
    two.capture()
    wait_for(lambda: ids(two) == [1, 2])
    two.source(DROP_SLOT + "; DELETE FROM a WHERE id = 1")
    two.capture("--reseed")
    wait_for(lambda: ids(two) == [2])
    stop(follower)
    two.assert_equal()


@pytest.mark.parametrize("level", [SYNC, ALL])
def test_ddl_inside_a_stretch(two, level):
    two.source(
        "CREATE TYPE mood AS ENUM ('low'); ALTER TABLE a ADD m mood; CREATE TABLE p (n int) PARTITION BY LIST (n)"
    )
    two.apply(level, two.capture())
    for change in (
        "ALTER TYPE mood ADD VALUE 'high'; DELETE FROM log; INSERT INTO log VALUES (7)",
        "ALTER TABLE log ADD PRIMARY KEY (n); INSERT INTO a VALUES (7, '', 'high')",
        "CREATE TABLE child (n int REFERENCES log); INSERT INTO child VALUES (7)",
        "CREATE MATERIALIZED VIEW total AS SELECT sum(n) FROM log",
        "ALTER TABLE p ATTACH PARTITION log FOR VALUES IN (7)",
    ):
        two.source(change)
    two.apply(level, two.capture())
    two.assert_has_source_rows()
    if level == ALL:
        two.assert_same_schema()
        assert two.target("TABLE total") == [(7,)]


def test_streams_and_pipes(two):
    two.target(TABLES)
    two.create_slot()
    two.source("CREATE TABLE work AS SELECT 1 AS n; DELETE FROM work")
    two.source("DROP TABLE work; INSERT INTO a VALUES (0)")
    assert "did not log which row" in two.refused_apply(SYNC, "-", stdin=two.receive().read_bytes())
    two.apply(SYNC, two.stream)
    xid = two.commit(STALE)
    said = two.refused_apply(two.receive())
    assert f"--skip-xid {xid} " in said and "--exclude-table" in said and ids(two) == [0, 1]
    two.apply("--exclude-table=log", two.stream)
    assert ids(two) == [0, 1, 2]


def test_a_spools_files_through_a_pipe(two):
    two.capture()
    two.source(STALE)
    two.capture()
    files = [path.read_bytes() for path in two.batches()]
    two.refused_apply(SYNC, "-", stdin=b"".join(files[:-1]), status=3)
    assert ids(two) == [1]
    two.changecat("apply", "-dtarget", "-", stdin=b"".join(files))
    two.assert_equal()


def test_a_base_that_ends_stale(two):
    two.capture()
    two.source(STALE)
    two.changecat("prune", "--before=now", capture_unhealed(two))
    assert "is stale" in two.refused_apply(ALL, two.spool, status=3) and not two.pg.contents("target")
    two.apply(ALL, two.capture())
    two.assert_equal()
    two.assert_same_schema()


@pytest.mark.parametrize("level", [SYNC, ALL])
def test_a_net_effect_that_holds_later_snapshots(two, level):
    two.source("CREATE TABLE b (id serial PRIMARY KEY); INSERT INTO b VALUES (DEFAULT)")
    two.apply(level, two.capture("--table=a,log"))
    start = two.lsn()
    two.source(STALE + "; ALTER TABLE a ADD w int")
    two.capture()
    two.changecat("compact", "--start", start, "-o", two.stream, two.capture("--change-selection"))
    two.apply(level, two.stream)
    two.assert_equal()
    if level == ALL:
        two.assert_same_schema()


FAMILY = """CREATE TABLE parent (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
            CREATE TABLE low PARTITION OF parent FOR VALUES FROM (0) TO (10);
            CREATE TABLE high PARTITION OF parent DEFAULT;
            CREATE TABLE child (id int PRIMARY KEY REFERENCES parent ON DELETE CASCADE); CREATE TABLE audit (n int);
            INSERT INTO parent VALUES (1, 1), (11, 11); INSERT INTO child VALUES (1)"""
AUDIT = """CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
           AS 'BEGIN INSERT INTO audit VALUES (1); RETURN NULL; END';
           CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON low FOR EACH ROW EXECUTE FUNCTION note();
           ALTER TABLE low ENABLE ALWAYS TRIGGER note"""


@pytest.mark.parametrize("options", [["--on-conflict=error"], [SYNC], [ALL]], ids=["none", "tables", "all"])
def test_a_later_snapshot_replaces_rows_and_keeps_the_targets_columns(db, options):
    db.source(f"{FAMILY}; {AUDIT}")
    if options != [ALL]:
        db.target(FAMILY + "; TRUNCATE parent CASCADE")
    db.apply(*options, db.capture())
    db.target(
        """ALTER TABLE parent ADD own text; UPDATE parent SET v = 0, own = 'mine'; INSERT INTO parent VALUES (12);
           DELETE FROM audit"""
    )
    db.apply(*options, resnapshot(db, "parent"))
    db.assert_has_source_rows()
    assert db.target("SELECT own FROM parent") == [("mine",)] * 2


def test_columns_of_a_table_with_no_key(two):
    two.source("ALTER TABLE log ADD dropped int DEFAULT 1")
    two.apply(SYNC, two.capture())
    two.source("ALTER TABLE log DROP dropped")
    two.capture()
    two.source(DROP_SLOT)
    two.apply(SYNC, two.capture("--reseed"))
    two.target("ALTER TABLE log ADD own int DEFAULT 1")
    assert "columns_lost" in two.refused_apply(resnapshot(two, "log"))


def test_merged_tables_are_replaced_only_all_together(db):
    for number, schema in enumerate("abc", 1):
        db.source(
            f"CREATE SCHEMA {schema}; CREATE TABLE {schema}.t (id int PRIMARY KEY);"
            f"INSERT INTO {schema}.t VALUES ({number})"
        )
    merge = (SYNC, "--map=*.*=m.*")
    db.apply(*merge, db.capture("--table=a.t,b.t"))
    db.apply(*merge, db.capture("--change-selection"))
    assert ids(db, "m.t") == [1, 2, 3]
    db.target("INSERT INTO m.t VALUES (9)")
    db.apply(*merge, resnapshot(db, "t"))
    assert ids(db, "m.t") == [1, 2, 3]
    db.source("DROP TABLE c.t")
    db.apply(*merge, db.capture())
    db.source(DROP_SLOT)
    assert "table_shared" in db.refused_apply(*merge, db.capture("--reseed")) and ids(db, "m.t") == [1, 2, 3]


def test_partitions_that_hash_an_enum(db):
    db.source(
        """CREATE TYPE e AS ENUM ('a', 'b', 'c', 'd', 'e', 'f'); CREATE TABLE h (e e PRIMARY KEY) PARTITION BY HASH (e);
           CREATE TABLE h0 PARTITION OF h FOR VALUES WITH (MODULUS 2, REMAINDER 0);
           CREATE TABLE h1 PARTITION OF h FOR VALUES WITH (MODULUS 2, REMAINDER 1);
           INSERT INTO h SELECT unnest(enum_range(NULL::e))"""
    )
    db.capture()
    db.apply(SYNC, resnapshot(db, "h"))
    assert "table_shared" in db.refused_apply(SYNC, resnapshot(db, "h0"))
    assert db.target("TABLE h ORDER BY 1") == db.source("TABLE h ORDER BY 1")


SECRETS = """CREATE TABLE p (id int PRIMARY KEY, secret int NOT NULL CHECK (secret IS NOT NULL))
             PARTITION BY RANGE (id);
             CREATE TABLE p1 PARTITION OF p DEFAULT; CREATE TABLE k (secret int PRIMARY KEY, id int)"""


@pytest.mark.parametrize("options", [[], [SYNC], [SYNC, "--allow-drop"], [ALL]], ids=["none", "tables", "drop", "all"])
def test_a_column_that_becomes_excluded(db, options):
    db.source(SECRETS)
    if not options:
        db.target(SECRETS.replace("CHECK (secret IS NOT NULL)", ""))
    db.source("INSERT INTO p VALUES (1, 1); INSERT INTO k VALUES (1, 1)")
    db.apply(*options, db.capture())
    db.source("INSERT INTO p VALUES (2, 2); INSERT INTO k VALUES (2, 2)")
    db.capture("--change-selection", "--exclude-column=*.secret")
    for _ in range(0 if options else 2):
        db.target(hinted_statements(db.refused_apply(db.spool)))
    db.apply(*options, db.spool)
    assert ids(db, "p") == ids(db, "k") == [1, 2]
    if options:
        replay(db, *options, db.spool)
        assert ids(db, "p") == ids(db, "k") == [1, 2]


def test_a_reseed_and_the_targets_status(two):
    two.source(
        "CREATE TYPE mood AS ENUM ('low'); CREATE TABLE b (id serial, m mood); CREATE TABLE gone AS SELECT 1 AS id"
    )
    two.apply(SYNC, two.capture())
    two.source("DROP TABLE gone")
    two.apply(SYNC, two.capture())
    two.source(f"{DROP_SLOT}; ALTER TYPE mood ADD VALUE 'high'")
    two.source("INSERT INTO b (m) VALUES ('high'); DELETE FROM a")
    two.capture("--reseed")
    assert two.lines("status", "-dtarget", two.spool)[0]["target"]["lag_bytes"] > 0
    assert "reseeded" in two.apply(SYNC, two.spool)
    target = two.lines("status", "-dtarget", two.spool)[0]["target"]
    assert (target["epoch"], target["lag_bytes"]) == (1, 0)
    two.source("CREATE TABLE gone AS SELECT 2 AS id")
    two.apply(SYNC, two.capture())
    two.assert_has_source_rows()

    two.source(f"{DROP_SLOT}; INSERT INTO a VALUES (5)")
    two.changecat("prune", "--before=now", two.capture("--reseed"))
    assert two.lines("status", "-dtarget", two.spool)[0]["target"]["lag_bytes"] > 0
    two.apply(SYNC, two.spool)
    two.assert_has_source_rows()


def test_the_state_of_an_earlier_release_takes_an_exclusion(two):
    two.apply(SYNC, "--exclude-table=other", two.capture())
    two.target(
        """ALTER TABLE changefile.positions DROP epoch, DROP input_selection, DROP own_selection, DROP left_out,
           DROP selection_version, DROP spool_id, DROP window_end, DROP window_split, DROP window_parts_done"""
    )
    two.changecat("status", "-dtarget", two.spool)
    two.source(STALE)
    assert "another selection" in two.refused_apply(capture_unhealed(two))
    two.apply("--exclude-table=log,other", two.spool)
    assert ids(two) == [1, 2]


def test_another_spool_must_have_the_same_selection(two):
    two.apply(SYNC, two.capture("--table=a"))
    two.apply(SYNC, two.capture("--change-selection", "--table=a,log"))
    other = two.directory / "other"
    two.changecat("capture", "-dsource", "-Sother", "--create-slot", "-Enow", "-ta", "-D", other)
    assert "another selection" in two.refused_apply(other)
    assert "another selection" in two.refused_apply("--table=a", two.spool)


@pytest.mark.parametrize("level", [SYNC, ALL])
def test_leaving_a_table_out_and_taking_it_back(two, level):
    two.apply(level, two.capture())
    two.source(STALE)
    said = two.refused_apply(level, capture_unhealed(two), status=3)
    two.apply(level, *re.search(r"--exclude-table \S+", said)[0].split(), two.spool)
    two.source("INSERT INTO a VALUES (3); ALTER TABLE log ADD more int DEFAULT 5; CREATE INDEX ON log (n)")
    assert "stays left out" in two.apply(level, capture_unhealed(two)) and ids(two) == [1, 2, 3]
    assert "is stale" in two.refused_apply(level, "--include-table=public.log", two.spool, status=3)
    assert "stays left out" in two.apply(level, two.capture())
    two.source("INSERT INTO log VALUES (9)")
    two.apply(level, "--include-table=public.log", two.capture())
    two.source("INSERT INTO log VALUES (10)")
    two.apply(level, two.capture())
    two.assert_equal()
    if level == ALL:
        two.assert_same_schema()


SWAP = "INSERT INTO load VALUES (8); DROP TABLE a; ALTER TABLE load RENAME TO a; UPDATE a SET v = 'new'"


@pytest.mark.parametrize("level", [SYNC, ALL])
@pytest.mark.parametrize("chooser", ["capture", "apply"])
def test_a_table_that_is_swapped_in(two, level, chooser):
    options = [level] + ["--table=a"] * (chooser == "apply")
    two.capture(*["--table=a"] * (chooser == "capture"))
    two.source(
        "CREATE TYPE mood AS ENUM ('low'); CREATE TABLE load (LIKE a INCLUDING ALL); INSERT INTO load VALUES (7)"
    )
    two.source("ALTER TABLE load ADD m mood DEFAULT 'low'")
    two.apply(*options, two.capture())
    two.source(SWAP)
    two.source("DELETE FROM a WHERE id = 8")
    two.apply(*options, two.capture())
    assert two.target("TABLE a") == [(7, "new", "low")]
    assert two.target("SELECT FROM pg_index WHERE indrelid = 'a'::regclass AND indisprimary")
    replay(two, level, two.spool)
    assert two.target("TABLE a") == [(7, "new", "low")]


def test_a_table_that_is_swapped_in_with_no_option(two):
    two.target(TABLES + "; DELETE FROM a")
    two.source("CREATE TABLE load (LIKE a INCLUDING ALL); INSERT INTO load VALUES (7)")
    two.apply(two.capture("--table=a"))
    two.source(SWAP)
    two.apply(two.capture())
    assert ids(two) == [7, 8]


@pytest.mark.parametrize("level", [SYNC, ALL])
@pytest.mark.parametrize("chooser", ["capture", "apply"])
def test_tables_that_enter_by_their_parent(db, level, chooser):
    options = [level] + ["--table=parent"] * (chooser == "apply")
    db.source(FAMILY.replace("parent", "load") + "; CREATE TABLE more (LIKE load); INSERT INTO more VALUES (20, 0)")
    db.apply(*options, db.capture(*["--table=parent"] * (chooser == "capture")))
    db.source("ALTER TABLE load RENAME TO parent")
    db.source("CREATE INDEX ON parent (v); TRUNCATE high CASCADE")
    db.apply(*options, db.capture())
    db.source("ALTER TABLE parent ATTACH PARTITION more FOR VALUES FROM (20) TO (30)")
    db.apply(*options, db.capture())
    assert ids(db, "parent") == [1, 20]


def test_a_swapped_table_whose_history_the_input_lacks(two):
    two.source("CREATE TABLE load (LIKE a INCLUDING ALL); INSERT INTO load VALUES (7)")
    two.target(TABLES)
    two.capture("--no-snapshot")
    two.source(SWAP)
    two.capture()
    said = two.refused_apply(SYNC, "--table=a", resnapshot(two, "log"), status=3)
    two.apply(SYNC, "--table=a", resnapshot(two, re.search(r"resnapshot --table (\S+)\"", said)[1]))
    assert ids(two) == [7, 8]


@pytest.mark.parametrize("level", [SYNC, ALL])
def test_a_script(two, level):
    two.source("CREATE TABLE b (id serial PRIMARY KEY); INSERT INTO b VALUES (DEFAULT)")
    two.capture("--table=a,log")
    two.source(STALE)
    two.source("ALTER TABLE a ADD w int")
    done = two.pg.attempt("changecat", "dump", "--format=sql", level, capture_unhealed(two))
    assert done.returncode == 3 and b"public.log is stale" in done.stderr
    two.pg.script("target", done.stdout)
    assert ids(two) == [1]
    two.capture()
    two.pg.script("target", two.pg.run("changecat", "dump", "--format=sql", level, *two.batches()[1:]))
    assert ids(two) == [1, 2] and two.target("TABLE log") == [(1,), (1,)]
    two.capture("--change-selection")
    two.source(f"{DROP_SLOT}; DELETE FROM a WHERE id = 1; ALTER TABLE a DROP w; CREATE TABLE c AS SELECT 1 AS id")
    replay(two, level, two.capture("--reseed"))
    two.assert_has_source_rows()
    if level == ALL:
        two.assert_same_schema()


PARTITIONS = """CREATE TABLE p (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED)
                    PARTITION BY RANGE (id);
                CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10);
                CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (10) TO (20); INSERT INTO p VALUES (1), (11)"""
OTHER_PARTITION = (
    "DROP TABLE p2; CREATE TABLE p3 PARTITION OF p FOR VALUES FROM (10) TO (30); INSERT INTO p VALUES (12)"
)


def test_a_later_snapshot_gets_a_target_past_a_conflict(two):
    two.apply(SYNC, two.capture())
    two.target("DELETE FROM a")
    two.source("UPDATE a SET v = 'new'; INSERT INTO log VALUES (3)")
    assert "changecat resnapshot" in two.refused_apply(two.capture())
    assert "update_missing" in two.refused_apply(resnapshot(two, "log"))
    assert "a later snapshot replaces" in two.apply(resnapshot(two, "a"))
    two.assert_equal()


@pytest.mark.parametrize("level, chooser", [(SYNC, "capture"), (ALL, "capture"), (SYNC, "apply")])
def test_tables_that_were_out_during_a_reseed_come_back_in_place(two, level, chooser):
    two.source(PARTITIONS)
    two.apply(level, two.capture())
    if chooser == "capture":
        two.apply(level, two.capture("--change-selection", "--table=a"))
    else:
        two.apply(level, "--exclude-table=public.p,public.log", two.spool)
    two.source(f"{DROP_SLOT}; DELETE FROM p WHERE id = 1; INSERT INTO log VALUES (7)")
    two.apply(level, two.capture("--reseed"))
    said = two.apply(level, "--include-table=p,log", two.capture("--change-selection"))
    assert "_old_" not in said and "not followed" not in said
    two.assert_equal()


def test_a_table_that_lost_a_column_while_it_was_out(two):
    two.source("ALTER TABLE a ALTER v SET NOT NULL")
    two.apply(SYNC, two.capture())
    two.capture("--change-selection", "--table=log")
    two.source(f"{DROP_SLOT}; ALTER TABLE a DROP v; INSERT INTO a VALUES (2)")
    two.capture("--reseed")
    two.apply(SYNC, two.capture("--change-selection"))
    assert two.target("TABLE a ORDER BY 1") == [(1, "one"), (2, None)]


@pytest.mark.parametrize("unseen", ["deselected", "pruned", "pruned reseed"])
def test_a_partition_that_was_dropped_unseen_is_detached(two, unseen):
    two.source(PARTITIONS)
    two.apply(SYNC, two.capture())
    if unseen == "deselected":
        two.capture("--change-selection", "--table=a")
    two.source(OTHER_PARTITION + (f"; {DROP_SLOT}" if unseen == "pruned reseed" else ""))
    two.capture("--change-selection", "--reseed")
    if unseen != "deselected":
        two.changecat("prune", "--before=now", two.spool)
    if unseen == "pruned":
        said = two.refused_apply(SYNC, two.spool)
        assert "--on-conflict replace loads" in said and "--on-conflict skip" not in said
    two.apply(SYNC, "--on-conflict=replace", two.spool)
    assert ids(two, "p") == [1, 12] and ids(two, "p2") == [11]


def test_a_key_whose_name_another_table_has(two):
    two.apply(SYNC, two.capture())
    two.target("ALTER TABLE a RENAME TO mine")
    two.source(DROP_SLOT)
    two.apply(SYNC, two.capture("--reseed"))
    assert ids(two) == ids(two, "mine") == [1]


def test_a_script_with_partitions(two):
    two.source(PARTITIONS)
    two.capture()
    two.source(
        """CREATE TABLE logs (n int) PARTITION BY LIST (n); DELETE FROM log WHERE n = 2;
           ALTER TABLE logs ATTACH PARTITION log FOR VALUES IN (1)"""
    )
    two.capture()
    two.source(f"{DROP_SLOT}; ALTER TABLE p1 RENAME TO first")
    replay(two, SYNC, two.capture("--reseed"))
    two.assert_has_source_rows()


def test_work_tables_in_an_extensions_schema(two):
    """As pg_repack makes them."""
    two.source("CREATE EXTENSION citext; CREATE SCHEMA work; ALTER EXTENSION citext ADD SCHEMA work")
    two.apply(SYNC, two.capture())
    two.source("CREATE TABLE work.log AS SELECT a FROM a; DELETE FROM work.log")
    two.source("DROP TABLE work.log")
    two.source("ALTER TABLE a ALTER id TYPE int8")
    assert "drop it on the target too" in two.refused_apply(SYNC, two.capture())
    two.target("DROP TABLE work.log")
    two.apply(SYNC, two.spool)
    two.assert_has_source_rows()
