"""Hints that name a statement, a command or a function: each is taken from its message and followed."""

import re
import shlex

import psycopg2
import pytest

from tests.spool.test_retention import as_postgres, needs_root

TABLE = "CREATE TABLE t (id int PRIMARY KEY, v numeric);"
ROWS = "INSERT INTO t VALUES (1, 1.5), (2, 2.5);"
KEYLESS = "CREATE TABLE log AS SELECT 1 n;"
SEQUENCE = """CREATE SCHEMA "A b"; CREATE SEQUENCE "A b"."C d";"""
USES_SEQUENCE = """ALTER TABLE t ALTER id SET DEFAULT nextval('"A b"."C d"');"""
TRIGGER = """CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
             CREATE TRIGGER "G h" AFTER INSERT ON t EXECUTE FUNCTION f(); ALTER TABLE t ENABLE ALWAYS TRIGGER "G h";"""
MAY_APPLY = "CREATE SCHEMA changefile AUTHORIZATION plain; GRANT ALL ON t TO plain;"


def cases(names, table):
    return pytest.mark.parametrize(names, table.values(), ids=list(table))


def named(pattern, said):
    found = re.search(pattern, said)
    assert found, said
    return found[0]


def follow_statements(db, database, openings, command, **env):
    """Runs the command, and the statement that it names, for each opening in turn. Then it must have none left."""
    for opening in openings:
        db.pg.script(database, named(f"{opening}.*;", db.pg.attempt("changecat", *command, **env).stderr.decode()))
    assert not re.search("hint:|warning:", said := db.said(*command, **env)), said


def follow_command(db, said, name, *rest):
    """The rest is what the hint leaves to its reader, such as the spool."""
    return db.changecat(*shlex.split(named(f'(?<="changecat ){name}[^"]*', said)), *rest)


@cases(
    "setup, openings",
    {
        "role": (
            TABLE + ROWS + "ALTER TABLE t ENABLE ROW LEVEL SECURITY",
            ["ALTER ROLE .* REPLICATION", "GRANT pg_read_all_data", "ALTER ROLE .* BYPASSRLS"],
        ),
        "sequence": (
            SEQUENCE + "ALTER ROLE plain REPLICATION",
            ["GRANT SELECT ON SEQUENCE", "GRANT USAGE ON SCHEMA"],
        ),
        "identity": (
            KEYLESS + 'ALTER TABLE log RENAME TO "A log"; ALTER ROLE plain SUPERUSER',
            ["ALTER TABLE .* REPLICA IDENTITY"],
        ),
    },
)
def test_statements_for_the_source(db, setup, openings):
    db.source("CREATE ROLE plain LOGIN;" + setup)
    follow_statements(db, "source", openings, db.capture_command("--endpos=now"), PGUSER="plain")
    db.apply("--sync-schema", db.spool)
    db.assert_equal()


def test_statements_for_the_server(own_pair):
    db = own_pair(wal_level="replica")
    command = db.capture_command("--endpos=now")
    db.pg.script("source", named("ALTER SYSTEM SET wal_level.*;", db.refused(*command)))
    if db.pg.limits_plugins:
        db.pg.configure(output_plugin_libraries="pgoutput")
    db.pg.crash()
    follow_statements(db, "source", ["ALTER SYSTEM SET output_plugin_libraries"] * db.pg.limits_plugins, command)


@cases(
    "source, target, openings",
    {
        "state": ("", "CREATE SCHEMA changefile; GRANT ALL ON t TO plain", ["GRANT USAGE, CREATE ON SCHEMA"]),
        "a column's sequence": (
            "",
            MAY_APPLY + SEQUENCE + USES_SEQUENCE,
            ["GRANT USAGE ON SCHEMA", "GRANT SELECT, UPDATE ON SEQUENCE"],
        ),
        "a table in a closed schema": (
            'CREATE SCHEMA "A b"; ALTER TABLE t SET SCHEMA "A b"',
            'CREATE SCHEMA "A b"; ALTER TABLE t SET SCHEMA "A b"; CREATE SCHEMA changefile AUTHORIZATION plain',
            ["GRANT USAGE ON SCHEMA", "GRANT SELECT, INSERT"],
        ),
        "rounding": ("", MAY_APPLY + "ALTER TABLE t ALTER v TYPE numeric(3)", ["ALTER TABLE .* TYPE"]),
        "trigger": (TRIGGER, TRIGGER + "ALTER ROLE plain SUPERUSER", ["ALTER TABLE .* DISABLE TRIGGER"]),
    },
)
def test_statements_for_the_target(db, source, target, openings):
    db.source("CREATE ROLE plain LOGIN;" + TABLE + ROWS + source)
    db.target(TABLE + target)
    follow_statements(db, "target", openings, ("apply", "-dtarget", db.capture()), PGUSER="plain")
    db.assert_equal()


def test_a_sequence_that_stays_behind_catches_up_when_it_next_moves(db):
    db.both(TABLE + SEQUENCE + USES_SEQUENCE.replace("nextval", "1 + nextval"))
    db.target("CREATE ROLE plain LOGIN;" + MAY_APPLY)

    def advance():
        db.source("INSERT INTO t DEFAULT VALUES")
        return db.said("apply", "-dtarget", db.capture(), PGUSER="plain")

    for _ in "sequence", "schema":
        db.target(named("GRANT .*;", advance()))
    assert "warning" not in advance() and db.target('SELECT last_value FROM "A b"."C d"') == [(3,)]


def test_a_patch_needs_the_schema_of_a_parent(db):
    db.source(TABLE + ROWS + 'CREATE SCHEMA "A b"; ALTER TABLE t SET SCHEMA "A b"; CREATE ROLE plain LOGIN')
    db.source(
        'CREATE TABLE c (id int PRIMARY KEY REFERENCES "A b".t); INSERT INTO c VALUES (1); GRANT ALL ON c TO plain'
    )
    db.source("CREATE SCHEMA changefile AUTHORIZATION plain; ALTER ROLE plain SET session_replication_role = replica")
    db.capture()
    db.changecat("undo", "--xid", db.commit("DELETE FROM c"), "-o", db.stream, db.capture())
    openings = ["GRANT USAGE ON SCHEMA", "GRANT SELECT"]
    follow_statements(db, "source", openings, ("apply", "-dsource", db.stream), PGUSER="plain")
    assert db.source("TABLE c") == [(1,)]


def test_the_state_is_upgraded_by_its_owner(db):
    db.source("CREATE ROLE plain LOGIN;" + TABLE)
    db.apply("--sync-schema", db.capture())
    db.target("ALTER TABLE changefile.tables DROP stamp; GRANT ALL ON t TO plain")
    db.source(ROWS)
    openings = ["GRANT USAGE, CREATE ON SCHEMA", "ALTER TABLE changefile"]
    follow_statements(db, "target", openings, ("apply", "-dtarget", db.capture()), PGUSER="plain")
    db.assert_equal()


def test_a_target_goes_over_to_the_whole_schema(db):
    db.both(TABLE)
    db.apply(db.capture())
    db.source("CREATE VIEW w AS TABLE t")
    follow_statements(db, "target", ["UPDATE changefile"], ("apply", "-dtarget", "--sync-schema=all", db.capture()))
    db.assert_same_schema()


def test_an_author_is_created_and_then_trusted(db):
    db.source('CREATE ROLE "An n" LOGIN; GRANT CREATE ON SCHEMA public TO "An n"')
    db.source(
        """CREATE FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1; END';
           CREATE TABLE t (id int PRIMARY KEY CHECK (f(id) > 0))""",
        user="An n",
    )
    command = ("--sync-schema=all", "--no-owner", db.capture())
    db.source('DROP OWNED BY "An n"; DROP ROLE "An n"')
    said = db.refused_apply(*command)
    db.target(named("CREATE ROLE .*;", said))
    try:
        db.apply(*shlex.split(named("--trust .*", said)), *command)
    finally:
        db.target('ALTER ROLE "An n" RENAME TO ann')  # the fixture drops roles by their bare names
    assert db.target("TABLE t") == []


def incident(db, mistake, later, *options):
    """Gives the undo command. The target is a twin from before the mistake."""
    db.both(TABLE + ROWS + "ALTER TABLE t REPLICA IDENTITY FULL")
    db.capture(*options)
    xid = db.commit(mistake)
    db.source(later)
    return "--xid", xid, "--force", "-o", db.stream, db.capture()


ZEROING = "UPDATE t SET v = 0"


@cases(
    "mistake, later",
    {
        "reshaped": ("ALTER TABLE t ALTER v TYPE int", "SELECT"),
        "retyped": (ZEROING, "ALTER TABLE t ALTER v TYPE bool USING true"),
        "replaced": (ZEROING, "DROP TABLE t; CREATE TABLE t (other int PRIMARY KEY)"),
    },
)
def test_a_table_is_restored_in_a_scratch_database(db, mistake, later):
    said = db.refused("undo", "--trust-rewrites", *incident(db, mistake, later))
    db.new_database("scratch")
    filled = {"SCRATCH": "scratch", "SPOOL": db.spool}
    db.pg.run(*(filled.get(word, word) for word in shlex.split(named("changecat apply .*", said))))
    assert db.pg.contents("scratch") == db.pg.contents("target")


@cases(
    "later, options",
    {
        "rewritten": ("ALTER TABLE t ALTER v TYPE numeric USING v + 0", []),
        "key taken": ("UPDATE t SET id = 3 WHERE id = 1; UPDATE t SET id = 1 WHERE id = 2", []),
        "reseeded": ("SELECT pg_drop_replication_slot('s')", ["--reseed"]),
    },
)
def test_dump_shows_what_undo_cannot_restore(db, later, options):
    db.source(TABLE + ROWS)
    db.capture()
    xid = db.commit(ZEROING)
    db.capture()
    db.source(later)
    said = db.refused("undo", "--xid", xid, "-o", db.stream, db.capture(*options))
    assert "2.5 -> 0" in follow_command(db, said, "dump", "--xid", xid, db.spool)


def test_a_stale_patch_is_written_again(db):
    undoing = incident(db, ZEROING, "SELECT")
    db.changecat("undo", *undoing)
    db.both("ALTER TABLE t RENAME v TO w")
    said = db.refused("apply", "-dsource", db.stream)
    follow_command(db, said, "capture", *db.capture_command()[1:])
    follow_command(db, said, "undo", *undoing)
    db.changecat("apply", "-dsource", db.stream)
    db.assert_equal()


def test_a_transaction_is_looked_up_and_its_patch_tried(db):
    _, xid, *rest = incident(db, ZEROING, "SELECT")
    assert str(xid) in follow_command(db, db.refused("undo", "--xid", xid + 100, *rest), "info", db.spool)
    said = db.said("undo", "--xid", xid, *rest)
    assert "2.5" in follow_command(db, said, "dump", db.stream)
    assert "2 updated" in follow_command(db, said, "apply", "-dsource", db.stream)


def test_a_spool_is_made_and_its_consumers_listed(db):
    db.source(TABLE + ROWS)
    db.spool.mkdir()
    reading = ("dump", "--consumer=feed", db.spool)
    follow_command(db, db.refused(*reading), "capture", *db.capture_command("--endpos=now")[1:])
    db.changecat(*reading)
    said = db.refused("forget", "--consumer=food", db.spool)
    assert b"feed" in db.pg.run(*shlex.split(named("changecat status .*", said)))


def test_what_is_intact_is_recovered(db):
    db.source(TABLE + ROWS)
    db.capture()
    db.source(ZEROING)
    db.capture()
    db.batches()[-1].write_bytes(db.batches()[-1].read_bytes()[:-9])
    said = db.refused("verify", db.spool)
    db.pg.attempt("changecat", *named('(?<="changecat )recover[^"]*', said).split(), "-o", db.stream, db.spool)
    db.changecat("verify", db.stream)
    assert len([change for change in db.changes(db.stream) if change["op"] == "row"]) == 2


@needs_root
def test_a_spool_is_handed_to_the_user(db):
    db.capture()
    db.pg.run("chmod", "-R", "a+rwX", db.directory)
    command = ("prune", "--before=now", db.spool)
    db.pg.run(*named('chown [^"]*', as_postgres(db, *command).stderr.decode()).split(), db.spool)
    assert as_postgres(db, *command).returncode == 0


def test_another_database_is_reseeded_from(db):
    db.source(TABLE + ROWS)
    db.capture()
    db.pg.drop_database("source")
    db.new_database("source")
    db.source(TABLE + ROWS + ZEROING)
    command = db.capture_command("--endpos=now")
    follow_command(db, db.refused(*command), "capture", *command[1:])
    db.apply("--sync-schema", db.capture())
    db.assert_equal()


@pytest.mark.parametrize("way", ["resnapshot", "capture"])
def test_a_table_that_cannot_be_copied(db, way):
    db.source(TABLE + KEYLESS + "CREATE ROLE plain LOGIN REPLICATION IN ROLE pg_read_all_data")
    db.capture()
    db.source("ALTER TABLE log ENABLE ROW LEVEL SECURITY; DELETE FROM log")
    db.pg.attempt("changecat", *db.capture_command("--endpos=now"), PGUSER="plain")
    said = db.refused("status", db.spool)
    if way == "resnapshot":
        db.source(named("ALTER ROLE .*?;", said))
        follow_command(db, said, way, "-d", db.pg.address("source", "plain"), db.spool)
    else:
        follow_command(db, said, way, *db.capture_command("--endpos=now", "--exclude-table=log")[1:])
    assert "stale" not in db.changecat("status", db.spool)


@cases(
    "cause, call, pattern",
    {
        "stopped": ("SELECT spool_stop('w')", "spool_cut('w')", r"pgrepack_fmt\.\w+"),
        "files of a dropped spool": ("SELECT spool_drop('w')", "spool_start('w')", "spool_drop and .*? => true"),
        "going on in them": ("SELECT spool_drop('w')", "spool_start('w')", "spool_start with .*? => true"),
    },
)
def test_functions_of_the_worker(db, cause, call, pattern):
    db.source("CREATE EXTENSION pgrepack_fmt; ALTER DATABASE source SET search_path = public, pgrepack_fmt;" + TABLE)
    for statement in "SELECT spool_start('w')", "SELECT spool_cut('w')", cause, ROWS:
        db.source(statement)
    with pytest.raises(psycopg2.Error) as caught:
        db.source(f"SELECT {call}")
    function, *arguments = re.split(" with | and ", named(pattern, caught.value.diag.message_hint))
    db.source(f"SELECT {function}({', '.join([repr('w'), *arguments])})")
    db.source(f"SELECT {call}")
    db.source("SELECT spool_cut('w')")
    assert len(db.source("SELECT FROM read_spool('w') WHERE op IN ('row', 'insert')")) == 2


def test_a_slot_that_stays_is_dropped(db):
    db.source("CREATE EXTENSION pgrepack_fmt;" + TABLE)
    for statement in "SELECT pgrepack_fmt.spool_start('w')", "SELECT pgrepack_fmt.spool_stop('w')", ROWS:
        db.source(statement)
    db.source("SELECT pg_replication_slot_advance('w', pg_current_wal_lsn())")
    said = db.pg.attempt("psql", "-Xdsource", "-cSELECT pgrepack_fmt.spool_drop('w', true)").stderr.decode()
    db.source("SELECT %s('w')" % named(r"(?<=drop it with )\w+", said))
    assert not db.source("SELECT FROM pg_replication_slots")


def test_the_view_names_the_function_that_heals(db):
    db.source("CREATE EXTENSION pgrepack_fmt;" + KEYLESS)
    db.source("SELECT pgrepack_fmt.spool_start('w', snapshot => false)")
    db.source("DELETE FROM log")
    db.source("SELECT pgrepack_fmt.spool_cut('w')")
    asking = "SELECT healing_problem FROM pgrepack_fmt.spools"
    db.source("SELECT %s('w')" % named(r"pgrepack_fmt\.\w+", db.source(asking)[0][0]))
    assert db.source(asking) == [(None,)]
