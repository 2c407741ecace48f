"""We lend no rights: an owner's code never runs as the role that captures or applies, unless it is trusted."""

import re
import subprocess

import pytest

from tests.harness.cluster import wait_for

OWNER = """CREATE SCHEMA app AUTHORIZATION app; SET ROLE app; SET search_path = app;
    CREATE FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE plpgsql
        AS $$ BEGIN RAISE LOG 'ran as % for {mark}', current_user; RETURN 1; END $$;
    CREATE FUNCTION tf() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM app.f(1); RETURN NEW; END $$;"""


def as_owner(db, database, statements):
    db.pg.rows(database, OWNER.format(mark=db.directory.name) + statements)


def has_run(db):
    return f"LOG:  ran as postgres for {db.directory.name}".encode() in db.pg.log.read_bytes()


@pytest.fixture
def owned(db):
    db.source("CREATE ROLE app LOGIN; CREATE SCHEMA app; CREATE TABLE app.t (id int PRIMARY KEY, v text)")
    db.capture("--no-snapshot")
    db.source("INSERT INTO app.t SELECT i, 'a' FROM generate_series(1, 9) i")
    db.source("INSERT INTO app.t VALUES (10, 'a')")
    db.source("UPDATE app.t SET id = id + 100")
    db.capture()
    return db


TABLE = "CREATE TABLE t (id int PRIMARY KEY, v text);"
DOMAIN = "CREATE DOMAIN d AS text CHECK (f(length(VALUE)) = 1);"
CODE = {
    "check": TABLE + "ALTER TABLE t ADD CHECK (f(id) = 1)",
    "index": TABLE + "CREATE INDEX ON t (f(id))",
    "predicate": TABLE + "CREATE INDEX ON t (v) WHERE f(id) = 1",
    "default": TABLE + "ALTER TABLE t ADD own int DEFAULT f(1)",
    "generated": TABLE + "ALTER TABLE t ADD own int GENERATED ALWAYS AS (f(id)) STORED",
    "domain": DOMAIN + "CREATE TABLE t (id int PRIMARY KEY, v d)",
    "domain of a domain": DOMAIN + "CREATE DOMAIN e AS d; CREATE TABLE t (id int PRIMARY KEY, v e)",
    "domain in a check": DOMAIN + TABLE + "ALTER TABLE t ADD CHECK (v::d IS NOT NULL)",
    "domain's default": "CREATE DOMAIN d AS int DEFAULT f(1);" + TABLE + "ALTER TABLE t ADD own d",
    "operator": "CREATE OPERATOR ! (FUNCTION = f, RIGHTARG = int);" + TABLE + "ALTER TABLE t ADD CHECK (!id = 1)",
    "cast": """CREATE TYPE e AS ENUM ('a'); CREATE TABLE t (id int PRIMARY KEY, v e);
        CREATE FUNCTION g(text) RETURNS e LANGUAGE sql AS $$ SELECT 'a'::app.e WHERE app.f(1) = 1 $$;
        CREATE CAST (text AS e) WITH FUNCTION g""",
    "partition key": "CREATE TABLE t (id int, v text) PARTITION BY LIST (f(id));"
    "CREATE TABLE p PARTITION OF t FOR VALUES IN (1)",
    "parent's key": "CREATE TABLE p (id int, v text) PARTITION BY LIST (f(id));"
    "CREATE TABLE t PARTITION OF p FOR VALUES IN (1)",
    "partition's check": "CREATE TABLE t (id int, v text) PARTITION BY LIST (v);"
    "CREATE TABLE p PARTITION OF t (CHECK (f(id) = 1)) DEFAULT",
    "trigger": TABLE + "CREATE TRIGGER x BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION tf();"
    "ALTER TABLE t ENABLE ALWAYS TRIGGER x",
    "rule": TABLE + "CREATE TABLE log (n int); CREATE RULE r AS ON UPDATE TO t DO INSERT INTO log VALUES (f(1));"
    "ALTER TABLE t ENABLE REPLICA RULE r",
    "the server's function": TABLE
    + "ALTER TABLE t ADD CHECK (query_to_xml('SELECT app.f(1)', true, true, '') IS NOT NULL)",
}


@pytest.mark.parametrize("kind", CODE)
def test_apply_stops_before_an_owners_code(owned, kind):
    as_owner(owned, "target", CODE[kind])
    for way in ([], ["--ordered"], ["--dry-run"]):
        errors = owned.refused_apply(*way, owned.spool)
        assert 'would run code of role "app"' in errors and not has_run(owned)
    owned.apply("--trust", re.search(r"--trust (\S+)", errors)[1], owned.spool)
    assert has_run(owned) and owned.target("SELECT count(*), min(id) FROM app.t") == [(10, 101)]


def test_the_owner_needs_no_option(owned):
    as_owner(owned, "target", CODE["check"])
    owned.target("GRANT CREATE ON DATABASE target TO app")
    owned.said("apply", "-dtarget", owned.spool, PGUSER="app")
    owned.assert_equal()


def test_triggers_count_only_if_they_fire(owned):
    trigger = "CREATE TRIGGER x AFTER UPDATE ON child FOR EACH ROW EXECUTE FUNCTION tf()"
    as_owner(owned, "target", TABLE + "CREATE TABLE child (id int REFERENCES t ON UPDATE CASCADE);" + trigger)
    assert "trigger x on table app.child" in owned.refused_apply("--fire-triggers", owned.spool)
    owned.apply(owned.spool)


def test_everyday_tables_need_no_option(owned):
    owned.target("CREATE EXTENSION citext; CREATE EXTENSION pg_trgm")
    as_owner(
        owned,
        "target",
        """CREATE DOMAIN word AS public.citext CHECK (VALUE::text ~ '^[a-z]'); CREATE SEQUENCE s;
           CREATE TABLE t (id serial PRIMARY KEY CHECK (id > 0), v word DEFAULT f(1), u uuid DEFAULT gen_random_uuid(),
               at timestamptz DEFAULT now() CHECK (at::date <= current_date + interval '1 day'),
               label text DEFAULT 'INV-' || nextval('s'), twice int GENERATED ALWAYS AS (id * 2) STORED);
           CREATE INDEX ON t (lower(v)); CREATE INDEX ON t (public.similarity(label, 'x'));
           CREATE TRIGGER x BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION tf()""",
    )
    owned.apply(owned.spool)
    owned.assert_has_source_rows()


def test_code_that_is_added_under_a_follower(owned):
    as_owner(owned, "target", TABLE)
    follower = owned.pg.spawn("changecat", "apply", "-dtarget", "--follow", owned.spool, stderr=subprocess.PIPE)
    wait_for(lambda: owned.target("SELECT FROM app.t WHERE id = 110"))
    owner = owned.pg.connect("target", "app").cursor()
    owner.execute("BEGIN; ALTER TABLE app.t ADD CHECK (app.f(id) = 1)")
    owned.source("INSERT INTO app.t VALUES (1)")
    owned.capture()
    wait_for(lambda: owned.target("SELECT FROM pg_locks WHERE NOT granted"))
    owner.execute("COMMIT")
    assert follower.wait(30) == 1 and b"--trust app" in follower.stderr.read() and not has_run(owned)


@pytest.mark.parametrize("change", ["ALTER TABLE app.t ADD c int", "TRUNCATE app.t"])
def test_statements_without_rows_are_guarded(owned, change):
    as_owner(owned, "target", TABLE)
    owned.apply(owned.spool)
    owned.target("SET ROLE app; CREATE STATISTICS app.s ON (id + app.f(0)) FROM app.t")
    owned.source(change)
    assert "statistics object app.s" in owned.refused_apply("--sync-schema", owned.capture()) and not has_run(owned)


def test_applys_own_tables_are_guarded(owned):
    as_owner(owned, "target", TABLE)
    owned.apply("--end", "0/1", "--sync-schema", owned.spool)
    owned.target("ALTER TABLE changefile.positions OWNER TO app, ADD CHECK (app.f(1) = 1) NOT VALID")
    assert "changefile.positions" in owned.refused_apply(owned.spool) and not has_run(owned)


def test_an_unknown_role_is_refused(owned):
    assert "role ap: it does not exist" in owned.refused_apply("--trust", "APP, ap", owned.spool)


@pytest.mark.parametrize("columns", ["tags text[]", "tags text[], b bytea DEFAULT '\\x005c', r real DEFAULT 0.1"])
def test_the_snapshot_runs_no_owners_code(db, columns):
    db.source("CREATE ROLE app")
    table = f"CREATE TABLE t (id int PRIMARY KEY, {columns}); CREATE INDEX ON t ((id + f(0)));"
    as_owner(db, "source", table + r"INSERT INTO t VALUES (1, ARRAY[E'a\tb\\N\n', NULL]), (2, NULL)")
    db.apply("--sync-schema", db.capture())
    assert not has_run(db)
    db.assert_equal()


def test_a_snapshot_that_needs_a_query(db):
    db.source("CREATE ROLE app")
    table = "CREATE TABLE t (id int PRIMARY KEY, g int GENERATED ALWAYS AS (f(id)) STORED); INSERT INTO t VALUES (1);"
    as_owner(db, "source", table + "CREATE INDEX ON t ((id + f(0)))")
    assert "--trust app" in db.refused(*db.capture_command("-Enow")) and not has_run(db)
    assert db.changes(db.capture("--trust=app"))[-1]["new"] == {"id": 1, "g": 1}


def test_the_targets_code_has_its_search_path(db):
    db.both(
        """CREATE FUNCTION helper(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1; END';
           CREATE FUNCTION valid(int) RETURNS bool IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN helper($1) > 0; END';
           CREATE TABLE t (id int PRIMARY KEY CHECK (valid(id)), n int); CREATE INDEX ON t (valid(n))"""
    )
    db.capture()
    for statement in (
        "INSERT INTO t SELECT i, i FROM generate_series(1, 99) i",
        "UPDATE t SET n = n + 1",
        "ALTER TABLE t ADD c int DEFAULT 1",
    ):
        db.source(statement)
    db.new_database("twin", template="target")
    db.apply("--sync-schema", db.capture())
    db.changecat("apply", "-dtwin", "--sync-schema", "--ordered", db.spool)
    db.assert_equal()
    db.assert_equal("twin")


def test_no_name_of_ours_is_looked_up_in_that_path(db):
    db.both(
        """CREATE EXTENSION citext; CREATE DOMAIN word AS citext; CREATE TABLE k (id word PRIMARY KEY, n int, x text);
           CREATE TABLE bare (v text, n int); ALTER TABLE bare REPLICA IDENTITY FULL"""
    )
    db.target("ALTER TABLE k ALTER n TYPE numeric(5)")
    traps = "CREATE DOMAIN public.text AS pg_catalog.text CHECK (false);"
    for name in ("unnest(anyarray)", "concat(pg_catalog.text)", "num_nulls(int)", "num_nulls(pg_catalog.text)"):
        traps += f"CREATE FUNCTION public.{name} RETURNS int LANGUAGE sql AS 'SELECT 1 / 0';"
    for left, right in (("word", "citext"), ("int", "int"), ("tid", "tid"), ("pg_catalog.text", "pg_catalog.text")):
        traps += f"""CREATE FUNCTION public.trap({left}, {right}) RETURNS bool LANGUAGE plpgsql
                     AS 'BEGIN RAISE ''x''; END';
                     CREATE OPERATOR public.= (FUNCTION = trap, LEFTARG = {left}, RIGHTARG = {right});"""
    db.target(traps + "ALTER DATABASE target SET search_path = public, pg_catalog")
    db.capture()
    db.source("INSERT INTO k SELECT i::text, i FROM generate_series(1, 9) i; INSERT INTO bare VALUES ('a', NULL)")
    db.apply(db.capture())
    db.source("UPDATE k SET n = 0; DELETE FROM k WHERE id = '1'; UPDATE bare SET n = 1; ALTER TABLE bare ADD c text")
    db.apply("--sync-schema", db.capture())
    db.assert_equal()


def test_status_and_children_of_applys_tables(owned):
    as_owner(owned, "target", TABLE)
    owned.apply(owned.spool)
    owned.target(
        """CREATE TABLE app.kid () INHERITS (changefile.positions); ALTER TABLE app.kid OWNER TO app;
           SET ROLE app; CREATE INDEX ON app.kid ((xid + app.f(1)))"""
    )
    owned.apply(owned.spool)
    owned.target("ALTER TABLE changefile.positions OWNER TO app; GRANT ALL ON SCHEMA changefile TO app")
    owned.target("SET ROLE app; CREATE INDEX ON changefile.positions ((xid + app.f(1)))")
    [status] = owned.lines("status", "-dtarget", owned.spool)
    assert status["target"]["position"] == owned.lines("info", owned.spool)[0]["end_lsn"] and not has_run(owned)


@pytest.mark.parametrize(
    "change, option", [("TRUNCATE app.t", "--fire-triggers"), ("ALTER TABLE app.t ALTER id TYPE int8", "--sync-schema")]
)
def test_code_that_a_foreign_key_brings_in(owned, change, option):
    as_owner(owned, "target", TABLE + "CREATE TABLE u (id int REFERENCES t)")
    owned.apply(owned.spool)
    owned.target(
        "SET ROLE app; CREATE INDEX ON app.u ((id + app.f(1)))"
        if option == "--sync-schema"
        else """CREATE TRIGGER x AFTER DELETE ON app.t FOR EACH ROW EXECUTE FUNCTION app.tf();
                ALTER TABLE app.t ENABLE REPLICA TRIGGER x"""
    )
    owned.source(change)
    assert "--trust app" in owned.refused_apply(option, owned.capture()) and not has_run(owned)


def test_privileges_on_columns_get_a_hint(owned):
    owned.target("CREATE SCHEMA app; CREATE TABLE app.t (id int PRIMARY KEY, v text); GRANT USAGE ON SCHEMA app TO app")
    owned.target("GRANT CREATE ON DATABASE target TO app; GRANT SELECT, INSERT (id, v), UPDATE (id, v) ON app.t TO app")
    owned.target(re.search("GRANT .*", owned.refused_apply(owned.spool, PGUSER="app"))[0])
    owned.said("apply", "-dtarget", owned.spool, PGUSER="app")
    owned.assert_equal()
