"""Capture from pgoutput as a role without superuser: what it leaves on the source, and the ways out of each refusal."""

import fcntl
import subprocess

import pytest

from tests.harness.cluster import wait_for

PGOUTPUT = ("--plugin", "pgoutput")
WAITING = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock'"


@pytest.fixture
def cloud(db):
    db.source(
        """CREATE ROLE app LOGIN REPLICATION; GRANT CREATE ON DATABASE source TO app;
           GRANT CREATE ON SCHEMA public TO app"""
    )
    db.source("CREATE TABLE a (id int PRIMARY KEY, v int); INSERT INTO a VALUES (1, 1)", "app")
    return db


def command(db, *options):
    return ("capture", "-d", db.pg.address("source", "app"), *options)


def start(db, *options):
    return command(db, "-Ss", "--create-slot", "-Enow", "-D", db.spool, *PGOUTPUT, *options)


def go_on(db, *options):
    return command(db, "-Enow", "-D", db.spool, *options)


def publications(db):
    return {name for (name,) in db.source("SELECT pubname FROM pg_publication")}


def published(db):
    return {name for (name,) in db.source("SELECT tablename FROM pg_publication_tables")}


def assert_follows(db):
    db.apply("--sync-schema=all", "--trust=app", db.spool)
    db.assert_equal()


def needs_18(db):
    if db.pg.major < 18:
        pytest.skip("needs PostgreSQL 18")


def test_a_virtual_column_in_the_identity_keeps_a_table_unpublished(cloud):
    needs_18(cloud)
    cloud.source("CREATE TABLE g (id int, w int GENERATED ALWAYS AS (id + 1) VIRTUAL)", "app")
    assert "FULL" not in cloud.refused(*start(cloud))
    cloud.source("ALTER TABLE g REPLICA IDENTITY FULL, ADD PRIMARY KEY (id)")
    clone = ("clone", "-dsource", "--target=target", *PGOUTPUT, "-D", cloud.directory / "clone")
    assert "g REPLICA IDENTITY DEFAULT;" in cloud.refused(*clone)
    cloud.source(cloud.refused(*start(cloud)).rpartition("run: ")[2], "app")
    cloud.changecat(*start(cloud))
    cloud.source("ALTER TABLE g REPLICA IDENTITY FULL")
    cloud.changecat(*go_on(cloud))
    cloud.source("UPDATE g SET id = 2")


def test_a_publication_from_before_an_upgrade_gets_generated_columns(cloud):
    needs_18(cloud)
    cloud.source("CREATE TABLE g (id int, w int GENERATED ALWAYS AS (id + 1) STORED)", "app")
    cloud.source("ALTER TABLE g REPLICA IDENTITY FULL; CREATE PUBLICATION changecat_s", "app")
    cloud.changecat(*start(cloud))
    cloud.source("UPDATE g SET id = 2")


@pytest.mark.parametrize("ddl", ["ALTER TABLE b DROP CONSTRAINT b_pkey", "DROP TABLE b"], ids=["key", "table"])
def test_ddl_while_capture_waits_to_publish(cloud, ddl):
    cloud.source("CREATE TABLE b (id int PRIMARY KEY)", "app")
    with cloud.pg.session("source") as migration:
        migration(f"BEGIN; {ddl}")
        process = cloud.pg.spawn("changecat", *start(cloud), stderr=subprocess.PIPE)
        wait_for(lambda: cloud.source(WAITING))
        migration("COMMIT")
    said = process.communicate(timeout=30)[1].decode()
    if ddl == "DROP TABLE b":
        assert process.returncode == 0 and published(cloud) == {"a"}
    else:
        assert "public.b has no replica identity" in said and not published(cloud)


def test_one_hint_mends_all_tables(cloud):
    cloud.source('CREATE TABLE k (v int); CREATE TABLE "K 2" (v int)', "app")
    cloud.source("CREATE ROLE other; CREATE TABLE o (id int PRIMARY KEY); ALTER TABLE o OWNER TO other")
    cloud.source(cloud.refused(*start(cloud)).rpartition("run: ")[2])
    cloud.changecat(*start(cloud))


def test_a_start_that_fails_leaves_no_publication(cloud):
    cloud.source("ALTER TABLE a ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    assert "row-level security" in cloud.refused(*start(cloud))
    assert not publications(cloud)


def test_a_start_that_is_stopped_leaves_no_publication(cloud):
    with cloud.pg.session("source") as writer:
        writer("BEGIN; INSERT INTO a VALUES (2, 2)")
        process = cloud.pg.spawn("changecat", *start(cloud))
        wait_for(lambda: cloud.source(WAITING))
        process.terminate()
        process.wait(timeout=30)
    assert not publications(cloud)


def test_dropping_a_slot_without_its_spool(cloud):
    cloud.changecat(*start(cloud))
    cloud.create_slot("theirs", "pgoutput")
    cloud.changecat(*command(cloud, "-Ss", "--drop-slot"))
    assert "add --plugin pgoutput" in cloud.refused(*command(cloud, "-Stheirs", "--drop-slot"))
    cloud.changecat(*command(cloud, "-Stheirs", "--drop-slot", *PGOUTPUT))
    assert not publications(cloud) and not cloud.source("TABLE pg_replication_slots")


def test_a_publication_that_was_dropped(cloud):
    cloud.changecat(*start(cloud))
    cloud.source("UPDATE a SET v = 2")
    cloud.source("DROP PUBLICATION changecat_s")
    cloud.source("UPDATE a SET v = 3")
    if cloud.pg.major < 18:
        assert "--reseed" in cloud.refused(*go_on(cloud))
    cloud.changecat(*go_on(cloud, "--reseed"))
    assert_follows(cloud)


def test_a_reseed_under_another_name_has_its_own_publication(cloud):
    cloud.changecat(*start(cloud))
    cloud.changecat(*go_on(cloud, "--reseed", "-Ssecond"))
    cloud.changecat(*command(cloud, "-Ss", "--drop-slot"))
    cloud.source("UPDATE a SET v = 2")
    cloud.changecat(*go_on(cloud))
    cloud.source("SELECT pg_drop_replication_slot('second')")
    cloud.changecat(*go_on(cloud, "--reseed", "-Sthird"))
    assert publications(cloud) == {"changecat_third"}
    assert_follows(cloud)


def test_a_new_table_that_cannot_be_read_holds_up_no_other(cloud):
    cloud.changecat(*start(cloud))
    cloud.source("CREATE TABLE theirs (id int PRIMARY KEY); ALTER TABLE a ADD w int DEFAULT 5")
    assert "GRANT postgres TO app" in cloud.said(*go_on(cloud))
    assert {"id": 1, "v": 1, "w": 5} in [line.get("new") for line in cloud.changes(cloud.spool)]


def test_a_publication_that_comes_to_omit_operations(cloud):
    cloud.source("CREATE PUBLICATION p FOR TABLE a")
    cloud.changecat(*start(cloud, "--publication=p"))
    cloud.source("ALTER PUBLICATION p SET (publish = insert)")
    cloud.source("UPDATE a SET v = 2")
    assert "Take that back" in cloud.said(*go_on(cloud))
    cloud.source("ALTER PUBLICATION p SET (publish = 'insert, update, delete, truncate')")
    cloud.changecat(*go_on(cloud))
    assert_follows(cloud)


def test_its_own_publication_is_no_part_of_the_schema(cloud):
    cloud.changecat(*start(cloud))
    assert "publication" not in cloud.apply("--sync-schema=all", cloud.spool)
    assert "publication" not in cloud.said("compare", "-dsource", "--target=target")


def test_generated_columns_that_cost_a_copy_are_named_at_the_start(cloud):
    cloud.source("CREATE TABLE g (id int PRIMARY KEY, w int GENERATED ALWAYS AS (id + 1) STORED)", "app")
    cloud.source("CREATE TABLE h (LIKE g INCLUDING ALL); CREATE PUBLICATION p FOR TABLE a, g, h", "app")
    said = cloud.said(*start(cloud, "--publication=p", "--exclude-column=h.w"))
    assert "columns of table public.g" in said and "public.h" not in said
    cloud.source("INSERT INTO h VALUES (1)")
    assert "copied" not in cloud.said(*go_on(cloud))


def test_a_hold_inside_a_stale_stretch_lets_apply_finish_it(cloud):
    cloud.apply("--sync-schema=all", cloud.capture(*PGOUTPUT))
    cloud.source("ALTER TABLE a ADD w int; UPDATE a SET v = 2")
    inside = cloud.pg.value("source", "SELECT pg_current_wal_insert_lsn() - '0/0'")
    cloud.source("UPDATE a SET v = 3")
    cloud.capture()
    with (cloud.spool / "lock").open() as lock:
        fcntl.lockf(lock, fcntl.LOCK_SH, 1, 2**62 + int(inside))  # as compare holds a follower
        assert cloud.pg.spawn("changecat", "apply", "-dtarget", "--sync-schema=all", cloud.spool).wait(timeout=10) == 0
    cloud.assert_equal()
