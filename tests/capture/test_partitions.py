"""Capture from pgoutput through someone else's publication, which has partitions by their ancestors."""

import re
import signal
import time

import pytest

from tests.capture.pgoutput import ALL, PGOUTPUT, SAY, assert_follows, await_waiting_for, copied_later
from tests.conftest import stop
from tests.harness.cluster import Cluster, wait_for
from tests.move.moving import clone_command, cutover_command

TREE = """CREATE SCHEMA apart; CREATE TABLE apart.top (id int PRIMARY KEY) PARTITION BY RANGE (id);
          CREATE TABLE middle PARTITION OF apart.top FOR VALUES FROM (0) TO (10) PARTITION BY RANGE (id);
          CREATE TABLE leaf PARTITION OF middle DEFAULT; CREATE TABLE rest PARTITION OF apart.top DEFAULT"""
OTHER_TREE = "CREATE TABLE other (id int PRIMARY KEY) PARTITION BY RANGE (id)"
ALTER = "ALTER PUBLICATION p"
DETACH = "ALTER TABLE apart.top DETACH PARTITION middle"
ATTACH = "ALTER TABLE apart.top ATTACH PARTITION middle FOR VALUES FROM (0) TO (10)"


@pytest.mark.parametrize(
    "published_as, ddl, copied",
    [
        ("TABLE apart.top", f"{DETACH}; INSERT INTO leaf VALUES (1); {ATTACH}", {"leaf", "rest"}),
        (
            "TABLES IN SCHEMA apart",
            "ALTER TABLE apart.top SET SCHEMA public; INSERT INTO leaf VALUES (1); ALTER TABLE top SET SCHEMA apart",
            {"leaf", "rest"},
        ),
        ("TABLE leaf, rest", f"{DETACH}; INSERT INTO leaf VALUES (11)", {"leaf", "rest"}),
        ("TABLE leaf, rest", "DROP TABLE middle; INSERT INTO apart.top VALUES (1)", {"rest"}),
        ("ALL TABLES", "CREATE TABLE more PARTITION OF apart.top FOR VALUES FROM (10) TO (20)", {"more"}),
        (
            "TABLE middle, rest",
            f"{ALTER} DROP TABLE middle; INSERT INTO leaf VALUES (1); {ALTER} ADD TABLE middle",
            {"leaf"},
        ),
        ("TABLE leaf, rest", f"{ALTER} ADD TABLE apart.top; INSERT INTO leaf VALUES (1)", set()),
        ("TABLE apart.top", f"{OTHER_TREE}; {ALTER} ADD TABLE other", set()),
        (
            "TABLES IN SCHEMA apart",
            f"{ALTER} DROP TABLES IN SCHEMA apart; INSERT INTO leaf VALUES (1); {ALTER} ADD TABLES IN SCHEMA apart",
            {"leaf", "rest"},
        ),
        ("TABLES IN SCHEMA apart", f"CREATE SCHEMA more; {ALTER} ADD TABLES IN SCHEMA more", set()),
    ],
    ids=["unpublished", "moved", "unbound", "default", "sibling", "relisted", "listed", "tree", "reschema", "schema"],
)
def test_ddl_above_or_beside_a_partition(db, published_as, ddl, copied):
    if "SCHEMA" in published_as and db.pg.major < 15:
        pytest.skip("no schema can be published")
    db.source(f"{TREE}; CREATE PUBLICATION p FOR {published_as}")
    db.apply(ALL, db.capture(*PGOUTPUT, "--publication=p"))
    db.commit("SELECT")
    db.began = db.lsn()
    db.pg.script("source", f"{ddl};")
    assert_follows(db)
    assert copied_later(db) == copied


@pytest.mark.parametrize(
    "published_as, leaves, returns",
    [
        ("TABLES IN SCHEMA apart", "ALTER TABLE apart.top SET SCHEMA public", "ALTER TABLE top SET SCHEMA apart"),
        ("TABLES IN SCHEMA apart", f"{ALTER} DROP TABLES IN SCHEMA apart", f"{ALTER} ADD TABLES IN SCHEMA apart"),
        ("TABLE apart.top", f"{ALTER} DROP TABLE apart.top", f"{ALTER} ADD TABLE apart.top"),
    ],
    ids=["moved", "schema", "table"],
)
def test_an_ancestor_leaves_the_publication_before_that_is_visible(own_pair, published_as, leaves, returns):
    db = own_pair(synchronous_standby_names="absent", synchronous_commit="local")
    if "SCHEMA" in published_as and db.pg.major < 15:
        pytest.skip("no schema can be published")
    db.source(f"{TREE}; CREATE TABLE plain (id int PRIMARY KEY); CREATE PUBLICATION p FOR {published_as}")
    db.source(f"{ALTER} ADD TABLE plain")
    process = db.start_capture(*PGOUTPUT, "--publication=p")
    db.began = db.lsn()
    with db.pg.session("source") as writer:
        writer("BEGIN; INSERT INTO leaf VALUES (1); ROLLBACK")  # only a session's first row locks the ancestors
        db.pg.spawn("psql", "source", "-c", f"SET synchronous_commit = on; {leaves}")
        [(waiting,)] = wait_for(lambda: db.source("SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'"))
        writer(f"INSERT INTO leaf VALUES (2); {SAY.format('written')}")
    time.sleep(0.5)
    db.source(f"SELECT pg_cancel_backend({waiting})")
    db.source(returns)
    stop(process)
    assert_follows(db)
    assert db.changes("--table=leaf", "--start", db.began, db.spool)[0]["op"] == "stale"
    assert "plain" not in copied_later(db)


def test_a_concurrent_detach_is_decoded_before_it_is_visible(own_pair):
    db = own_pair(synchronous_standby_names="absent", synchronous_commit="local")
    db.source(
        """CREATE TABLE top (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE plain (id int PRIMARY KEY);
           CREATE TABLE leaf PARTITION OF top FOR VALUES IN (1, 2); CREATE PUBLICATION p FOR TABLE top, plain"""
    )
    db.start_capture(*PGOUTPUT, "--publication=p")
    db.began = db.lsn()
    detach = "ALTER TABLE top DETACH PARTITION leaf CONCURRENTLY"
    db.pg.spawn("psql", "source", "-c", "SET synchronous_commit = on", "-c", detach)
    [(waiting,)] = wait_for(lambda: db.source("SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'"))
    db.source("INSERT INTO leaf VALUES (1); INSERT INTO plain VALUES (1)")
    time.sleep(0.5)
    db.source(f"SELECT pg_cancel_backend({waiting})")  # 14 sends the detach as an empty transaction, which is held
    first = wait_for(lambda: db.changes("--start", db.began, db.spool))[0]
    assert (first["op"], first["table"]) == ("stale", "leaf")


def test_an_ancestor_changes_its_schema_under_a_writer_while_the_slot_is_made(db):
    publish_tree(db, "TABLES IN SCHEMA apart")
    with db.pg.session("source") as writer, db.pg.session("source") as other:
        writer("BEGIN; INSERT INTO leaf VALUES (1)")
        process = db.pg.spawn("changecat", *db.capture_command(*PGOUTPUT, "--publication=p", "-Enow"))
        await_waiting_for(db, writer)
        other("BEGIN; SELECT txid_current()")
        writer("COMMIT")
        await_waiting_for(db, other)
        db.source("ALTER TABLE apart.top SET SCHEMA public")
        writer("BEGIN; INSERT INTO leaf VALUES (2)")
        db.source("ALTER TABLE top SET SCHEMA apart")
        other("COMMIT")
        wait_for(lambda: process.poll() is not None or db.source("SELECT FROM pg_locks WHERE NOT granted"))
        writer("COMMIT")
    assert process.wait() == 0
    assert_follows(db)


def test_an_ancestor_is_published_only_just_after_a_snapshot(db):
    db.source(f"{TREE}; CREATE PUBLICATION p FOR TABLE apart.top")
    db.capture(*PGOUTPUT, "--publication=p")
    db.source(f"{ALTER} DROP TABLE apart.top")
    with db.pg.session("source") as rows:
        rows("BEGIN; SELECT txid_current()")
        process = db.pg.spawn("changecat", *db.capture_command("-Enow"))
        await_waiting_for(db, rows)
        process.send_signal(signal.SIGSTOP)
        rows("COMMIT")
        wait_for(lambda: db.source("SELECT FROM pg_replication_slots WHERE temporary AND confirmed_flush_lsn > '0/0'"))
        rows(f"{ALTER} ADD TABLE apart.top")
        process.send_signal(signal.SIGCONT)
    assert process.wait() == 0
    assert db.changes("--table=leaf", db.spool)[-1]["op"] == "stale"
    assert_follows(db)


LIST = "ALTER PUBLICATION p ADD TABLE leaf WHERE (id > 5)"
UNLIST = "ALTER PUBLICATION p DROP TABLE leaf"
FILTERED = f"{LIST}; INSERT INTO leaf VALUES (2); {UNLIST}"


def publish_tree(db, published_as="TABLE apart.top"):
    if db.pg.major < 15:
        pytest.skip("there are no row filters")
    db.source(f"{TREE}; CREATE VIEW seen AS TABLE leaf; CREATE PUBLICATION p FOR {published_as}")


def begin_with_tree(db, published_as="TABLE apart.top"):
    publish_tree(db, published_as)
    db.apply(ALL, db.capture(*PGOUTPUT, "--publication=p"))
    db.commit("SELECT")
    db.began = db.lsn()


def assert_heals(db):
    wait_for(lambda: "stays stale" not in db.said(*db.capture_command("-Enow")))
    assert_follows(db)
    assert copied_later(db) == {"leaf"}


@pytest.mark.parametrize(
    "published_as, script",
    [
        ("TABLE apart.top", FILTERED),
        ("TABLES IN SCHEMA apart", f"BEGIN; {FILTERED}; COMMIT; INSERT INTO rest VALUES (20)"),
    ],
    ids=["parent", "schema"],
)
def test_a_row_filter_that_comes_and_goes_unseen(own_pair, published_as, script):
    db = own_pair(track_counts="off", enable_indexonlyscan="off")
    begin_with_tree(db, published_as)
    db.pg.script("source", f"{script}; VACUUM FULL pg_publication_rel; VACUUM;")
    assert_heals(db)


def test_a_row_filter_is_remembered_after_the_server_has_forgotten_it(own_pair):
    db = own_pair(max_replication_slots=2)
    begin_with_tree(db)
    db.source("SELECT pg_create_physical_replication_slot('in_the_way')")
    db.source(FILTERED)
    [(dropper,)] = db.source("SELECT pg_current_xact_id()::text::int8")
    process = db.start_capture()
    passed = f"SELECT FROM pg_replication_slots WHERE catalog_xmin::text::int8 > {dropper}"
    wait_for(lambda: (db.source("CHECKPOINT"), db.source(passed))[1], pause=0.2)
    process.kill()
    process.wait()
    db.source("VACUUM pg_publication_rel")
    db.source("SELECT pg_drop_replication_slot('in_the_way')")
    assert_heals(db)


def test_a_message_does_not_move_the_slot_past_a_row_filter(own_pair):
    db = own_pair()
    begin_with_tree(db)
    process = db.start_capture()
    with db.pg.session("source") as rows:
        rows("BEGIN; LOCK pg_description")  # one slow look, after which the next is two seconds away
        db.source("INSERT INTO rest VALUES (20)")
        wait_for(lambda: db.source("SELECT FROM pg_locks WHERE NOT granted"))
        time.sleep(0.3)
        rows("COMMIT")
    wait_for(lambda: db.source("SELECT FROM pg_stat_activity WHERE query ~ '^SET LOCAL|^SHOW' AND state = 'idle'"))
    db.pg.script("source", f"{FILTERED}; CHECKPOINT; SELECT pg_logical_emit_message(false, 'beat', ''); CHECKPOINT;")
    wait_for(lambda: copied_later(db) == {"leaf"})
    stop(process)
    assert_follows(db)


@pytest.mark.parametrize("count, step", [(20, 7), (1100, 1)], ids=["some", "all"])
def test_row_filters_for_several_partitions(own_pair, count, step):
    db = own_pair()
    publish_tree(db)
    bounds = "FOR VALUES FROM ({0}) TO ({0} + 1)"
    db.source(";".join(f"CREATE TABLE t{i} PARTITION OF apart.top {bounds.format(100 + i)}" for i in range(count)))
    db.capture(*PGOUTPUT, "--publication=p", "--no-snapshot")
    db.create_slot("lagging", "pgoutput")
    listed = {f"t{i}" for i in range(0, count, step)}
    db.source(f"ALTER PUBLICATION p ADD TABLE {', '.join(f'{name} WHERE (false)' for name in listed)}")
    db.source(f"ALTER PUBLICATION p DROP TABLE {', '.join(listed)}")
    stale = {line["table"] for line in db.changes(db.capture()) if line["op"] == "stale"}
    assert stale == listed or (count > 1000 and stale > listed)


def test_a_listing_that_is_rolled_back_causes_no_copy(db):
    begin_with_tree(db)
    db.pg.script("source", f"BEGIN; {LIST}; ROLLBACK; INSERT INTO leaf VALUES (2);")
    assert_follows(db)
    assert not copied_later(db)


def test_a_partition_is_stale_while_one_row_filter_could_hide_another(own_pair):
    db = own_pair()
    begin_with_tree(db)
    db.create_slot("lagging", "pgoutput")
    db.source(FILTERED)
    statement = db.said(*db.capture_command("-Enow")).partition("or run: ")[2].splitlines()[0]
    assert "stale" in db.refused_apply(ALL, db.spool, status=3)
    files = db.batches()
    assert "stays stale" in db.said(*db.capture_command("-Enow")) and db.batches() == files
    db.source(statement)
    assert_follows(db)


def test_clone_and_cutover_get_past_a_row_filter_by_their_hint(own_pair):
    db = own_pair()
    publish_tree(db)
    db.changecat(*clone_command(db, *PGOUTPUT, "--publication=p"))
    db.create_slot("lagging", "pgoutput")
    db.source(FILTERED)
    assert "--exclude-table" not in db.refused(*clone_command(db))
    db.source(db.refused(*cutover_command(db)).rpartition("or run: ")[2].splitlines()[0])
    db.changecat(*cutover_command(db))
    db.assert_equal()


@pytest.mark.parametrize(
    "narrowing, complaint",
    [
        ("ADD TABLE leaf WHERE (id > 5)", "row filter or a column list for table public.leaf"),
        ("SET (publish_via_partition_root)", "sends partitions as their parents"),
        ("SET (publish = update)", "omits operations"),
    ],
    ids=["filter", "root", "operations"],
)
def test_the_hint_for_a_publication_that_is_narrowed(db, narrowing, complaint):
    begin_with_tree(db)
    db.pg.script("source", f"{ALTER} {narrowing}; INSERT INTO leaf VALUES (2);")
    said = db.said(*db.capture_command("-Enow"))
    assert complaint in said
    db.source(said.rpartition("copied again: ")[2].splitlines()[0])
    assert_follows(db)


def test_a_first_snapshot_is_refused_only_while_a_row_filter_may_count(own_pair):
    db = own_pair()
    publish_tree(db)
    db.create_slot("lagging", "pgoutput")
    db.source(FILTERED)
    command = db.capture_command("-Enow", *PGOUTPUT, "--publication=p")
    assert re.search("listed partition public.leaf.*oldest slot is lagging", db.refused(*command), re.S)
    db.source("SELECT pg_drop_replication_slot('lagging')")
    db.changecat(*command)
    assert_follows(db)


def test_a_row_filter_after_the_slot_that_is_copied(own_pair):
    db = own_pair()
    publish_tree(db)
    db.target(TREE)
    db.create_slot("old", "pgoutput")
    db.source(FILTERED)
    db.capture(*PGOUTPUT, "--from-slot=old", "--publication=p")
    db.source("SELECT pg_drop_replication_slot('old')")
    wait_for(lambda: "stays stale" not in db.said(*db.capture_command("-Enow")))
    db.apply(db.spool)
    db.assert_equal()


def test_a_row_filter_that_comes_and_goes_unseen_by_a_standby(own_pair):
    db = own_pair()
    if db.pg.major < 16:
        pytest.skip("a standby cannot decode")
    publish_tree(db)
    vacuum = "VACUUM (INDEX_CLEANUP ON) pg_publication_rel"

    def await_in_spool(found):
        wait_for(lambda: db.source("SELECT pg_log_standby_snapshot()") and found(), pause=0.1)

    with Cluster(copy_of=db.pg, hot_standby_feedback="on", wal_receiver_status_interval=1) as standby:
        standby.spawn("changecat", *db.capture_command(*PGOUTPUT, "--publication=p"))
        await_in_spool(db.batches)
        db.source(FILTERED)
        await_in_spool(lambda: f"{vacuum} on the primary" in db.changecat("dump", db.spool))
        await_in_spool(lambda: db.source(vacuum) or any("new" in line for line in db.changes("--table=leaf", db.spool)))


def test_listings_of_other_publications_and_tables_cause_no_copy(own_pair):
    db = own_pair()
    db.source("CREATE TABLE plain (id int PRIMARY KEY)")
    begin_with_tree(db, "TABLE apart.top, plain")
    db.source("CREATE PUBLICATION q FOR TABLE leaf WHERE (id > 5); DROP PUBLICATION q; DROP TABLE plain")
    db.source("INSERT INTO leaf VALUES (2)")
    assert_follows(db)
    assert not copied_later(db)
