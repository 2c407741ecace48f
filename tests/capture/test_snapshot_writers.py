"""What the later snapshots of capture and of the worker must do alike."""

import signal

import psycopg2
import pytest

from tests.conftest import stop
from tests.harness.cluster import wait_for
from tests.plugin.test_unprintable import BROKEN


class Capture:
    def __init__(self, db):
        self.db, self.spool = db, db.spool

    @staticmethod
    def options(**arguments):
        names = {"tables": "table", "exclude_columns": "exclude-column", "change_selection": "change-selection"}
        return [
            f"--{names.get(name, name)}={value}" if isinstance(value, str) else f"--{names.get(name, name)}"
            for name, value in arguments.items()
        ]

    def run(self, snapshot=True, **arguments):
        self.db.capture(*self.options(**arguments), *([] if snapshot else ["--no-snapshot"]))

    def refused(self, **arguments):
        return self.db.refused(*self.db.capture_command("--endpos=now", *self.options(**arguments)))


class Worker:
    def __init__(self, db):
        self.db, self.spool = db, None
        db.source("CREATE EXTENSION pgrepack_fmt")

    def run(self, **arguments):
        given = "".join(
            f", {name} => '{{{value}}}'" if isinstance(value, str) else f", {name} => {value}"
            for name, value in arguments.items()
        )
        [(self.spool,)] = self.db.source(f"SELECT pgrepack_fmt.spool_start('s'{given})")
        self.db.source("SELECT pgrepack_fmt.spool_stop('s')")

    def refused(self, **arguments):
        with pytest.raises(psycopg2.Error) as caught:
            self.run(**arguments)
        return str(caught.value)


@pytest.fixture(params=[Capture, Worker])
def writer(db, request):
    return request.param(db)


def lose_slot(db):
    db.await_idle_slots()
    db.source("SELECT pg_drop_replication_slot('s')")


def assert_has_rows_but_no_secret(db, writer, table):
    assert any(change.get("table") == table and "new" in change for change in db.changes(writer.spool))
    assert "hush" not in db.changecat("dump", "--op=insert,replace,schema,object", "--format=json", writer.spool)


TABLES = "CREATE TABLE a (id int, secret text); CREATE TABLE b (id int)"
RENAME = "ALTER TABLE a RENAME secret TO private"
HUSH = "INSERT INTO a VALUES (1, 'hush')"


def test_a_partition_from_a_gap_has_its_parents_hold(db, writer):
    db.source("CREATE TABLE a (id int, secret text DEFAULT 'hush') PARTITION BY LIST (id)")
    writer.run(exclude_columns="a.secret")
    lose_slot(db)
    db.source(
        f"""{RENAME}; CREATE TABLE middle (private text, id int) PARTITION BY LIST (id);
            ALTER TABLE a ATTACH PARTITION middle DEFAULT; CREATE TABLE leaf PARTITION OF middle DEFAULT;
            ALTER TABLE leaf ALTER private SET DEFAULT 'hush'; {HUSH}"""
    )
    writer.run(reseed=True)
    assert_has_rows_but_no_secret(db, writer, "leaf")


def test_a_hold_outlasts_its_tables_absence(db, writer):
    db.source(TABLES)
    writer.run(exclude_columns="a.secret")
    writer.run(exclude_columns="a.secret", tables="b", change_selection=True)
    db.source(f"{RENAME}; {HUSH}; ALTER TABLE a RENAME TO c")
    writer.run(exclude_columns="a.secret", change_selection=True)
    assert_has_rows_but_no_secret(db, writer, "c")


def test_a_hold_on_an_unlogged_table_outlasts_a_reseed(db, writer):
    db.source(TABLES)
    writer.run(exclude_columns="a.secret")
    lose_slot(db)
    db.source(f"ALTER TABLE a SET UNLOGGED; {RENAME}; {HUSH}")
    writer.run(reseed=True)
    db.source("ALTER TABLE a SET LOGGED")
    writer.run()
    assert_has_rows_but_no_secret(db, writer, "a")


def test_taking_an_entry_out_ends_the_holds_of_absent_tables_too(db, writer):
    db.source(f"{TABLES}; ALTER TABLE b ADD secret text")
    writer.run(exclude_columns="a.secret,b.secret")
    db.source(f"ALTER TABLE a SET UNLOGGED; {HUSH}")
    writer.run(exclude_columns="b.secret", change_selection=True)
    db.source("ALTER TABLE a SET LOGGED")
    writer.run()
    assert "hush" in db.changecat("dump", writer.spool)


@pytest.mark.parametrize("how", ["joins", "reseed"])
def test_a_rename_that_the_spool_has_not_seen_is_refused(db, writer, how):
    db.source(TABLES)
    writer.run(exclude_columns="a.secret", **({"tables": "b"} if how == "joins" else {"snapshot": False}))
    if how == "reseed":
        lose_slot(db)
    db.source(f"{RENAME}; {HUSH}")
    asked = {"change_selection": True} if how == "joins" else {"reseed": True}
    words = writer.refused(exclude_columns="a.secret", **asked)
    assert "matches no column" in words and (how == "joins" or "selection" in words)
    writer.run(exclude_columns="a.secret|private", **{**asked, "change_selection": True})
    assert_has_rows_but_no_secret(db, writer, "a")


def test_a_dropped_column_does_not_stand_in_the_way_of_reseeds(db, writer):
    db.source(TABLES)
    writer.run(exclude_columns="a.secret")
    db.source("ALTER TABLE a DROP secret")
    for _ in range(2):
        lose_slot(db)
        writer.run(reseed=True)
    assert db.lines("status", writer.spool)[0]["epoch"] == 2


def test_a_table_with_too_many_labels_stays_stale_alone(db, writer):
    db.source("CREATE TABLE log AS SELECT 1 AS n")
    writer.run(tables="log")
    labels = ", ".join(f"'{n:063}'" for n in range(1000))
    columns = ", ".join(f"c{n} many" for n in range(350))
    db.source(f"CREATE TYPE many AS ENUM ({labels}); CREATE TABLE wide ({columns}); DELETE FROM log")
    writer.run(change_selection=True)
    [stale] = db.pg.attempt("changecat", "status", writer.spool).stdout.decode().split("\nstale ")[1:]
    assert "public.wide" in stale and "labels are too many" in stale


def test_samples_follow_the_objects_of_a_snapshot_without_rows(db, writer):
    db.source("CREATE TABLE b (id int); CREATE SEQUENCE alone; SELECT setval('alone', 42)")
    writer.run(tables="b")
    db.apply("--sync-schema=all", writer.spool)
    writer.run(change_selection=True)
    db.apply("--sync-schema=all", writer.spool)
    assert db.target("SELECT last_value FROM alone") == [(42,)]


def test_a_snapshot_that_is_thrown_away_does_not_count_as_a_sample(db):
    db.source(f"{BROKEN}; CREATE SEQUENCE alone")
    db.capture()
    db.source("INSERT INTO t VALUES (1, '1')")
    db.capture()
    running = db.start_capture()
    db.refused("resnapshot", db.spool)
    db.source("SELECT setval('alone', 4242)")
    db.refused("resnapshot", db.spool)
    running.send_signal(signal.SIGHUP)
    wait_for(lambda: "4242" in db.changecat("dump", "--op=sequence", db.spool), 5)
    stop(running)
