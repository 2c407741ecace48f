"""The plugin's object changes in format 2, and the serial view in which it decodes."""

import random
import time

import psycopg2
import pytest

from tests.harness.cluster import wait_for
from tests.plugin.objects import ALTERED, CREATED, describe, fold, probe, read, subject

SCHEMA = """
    CREATE SCHEMA app; CREATE TYPE app.mood AS ENUM ('sad', 'glad');
    CREATE DOMAIN app.feeling AS app.mood CHECK (VALUE <> 'sad');
    CREATE FUNCTION app.twice(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN $1 * 2;
    CREATE TABLE app.people (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, mood app.mood DEFAULT 'glad',
                             secret text);
    CREATE INDEX by_secret ON app.people (secret);
    CREATE VIEW app.glad AS SELECT id FROM app.people WHERE mood = 'glad';
    CREATE TABLE parted (moods app.feeling[]) PARTITION BY LIST (moods);
    CREATE TABLE part PARTITION OF parted FOR VALUES IN ('{glad}');
    CREATE TABLE log (n int)"""


@pytest.fixture
def db(db):
    db.source(SCHEMA)
    db.create_slot()
    return db


def peek(db, options="", user="postgres"):
    query = f"pg_logical_slot_peek_binary_changes('s', NULL, NULL, 'format-version', '2'{options})"
    path = db.directory / "peeked.chg"
    path.write_bytes(b"".join(bytes(data) + b"\n" for (data,) in db.source(f"SELECT data FROM {query}", user)))
    return read(db.pg, path)


def outline(changes):
    """Created is +, altered ~, dropped -, and described =."""
    signs = {CREATED: "+", ALTERED: "~", 0: "="}
    return [
        (signs[c["flags"]] if "object" in c else "-") + subject(c)["name"] if c["op"] == "object" else c["op"]
        for c in changes
        if c["op"] not in ("begin", "schema")
    ]


def test_a_new_table_comes_with_all_that_it_needs(db):
    db.source("CREATE TABLE t (f app.feeling CHECK (app.twice(1) = 2))")
    expected = "+t +t_check =public =feeling =twice =app =mood =feeling_check commit"
    assert sorted(outline(peek(db))) == sorted(expected.split())


def test_states_between_rows_are_sent_and_savepoints_are_not(db):
    db.source(
        """BEGIN; ALTER TABLE log ADD a int; ALTER TABLE log ADD b int; INSERT INTO log VALUES (1);
        SAVEPOINT s; DROP VIEW app.glad; INSERT INTO log VALUES (2); ROLLBACK TO s;
        COMMENT ON TABLE log IS 'for a while'; INSERT INTO log VALUES (3); COMMENT ON TABLE log IS NULL; COMMIT"""
    )
    assert outline(peek(db)) == ["~log", "insert", "~log", "insert", "~log", "commit"]


def test_a_renamed_label_is_described_wherever_it_is_repeated(db):
    schema = describe(db.pg, "source")
    db.source("ALTER TYPE app.mood RENAME VALUE 'glad' TO 'happy'")
    changes = peek(db)
    assert [line for line in outline(changes) if line[0] in "+~-"] == ["~mood"]
    assert fold(schema, changes) == describe(db.pg, "source")


def test_an_identity_that_a_rewrite_adds_is_never_a_plain_sequence(db):
    db.source("INSERT INTO log VALUES (1); ALTER TABLE log ADD id int GENERATED ALWAYS AS IDENTITY")
    sequences = [c for c in peek(db) if c["op"] == "object" and subject(c)["kind"] == "sequence"]
    assert [(c["flags"], c["object"].get("identity")) for c in sequences] == [(CREATED, "ALWAYS")]


def test_temporary_tables_and_maintenance_send_nothing(db):
    db.source("CREATE TEMP TABLE t (id serial PRIMARY KEY, a text DEFAULT '' CHECK (a <> 'x')); ANALYZE")
    db.source("VACUUM FULL app.people")
    assert peek(db) == []


def test_a_selection_leaves_out_objects_and_the_runs_between_its_rows(db):
    db.source(
        """COMMENT ON TABLE app.people IS 'one'; INSERT INTO log VALUES (1); COMMENT ON TABLE app.people IS 'two';
        COMMENT ON INDEX app.by_secret IS 'x'; COMMENT ON COLUMN app.people.secret IS 'x';
        CREATE INDEX ON log (n); DROP VIEW app.glad"""
    )
    changes = peek(db, ", 'tables', 'app.people', 'exclude-columns', 'people.secret'")
    assert outline(changes) == ["~people", "commit"]
    assert "secret" not in str(changes)


def test_an_object_that_cannot_be_printed_blocks_no_slot(db):
    db.source(
        """CREATE VIEW broken AS SELECT app.twice(1); CREATE SEQUENCE sound;
        DELETE FROM pg_proc WHERE proname = 'twice'"""
    )
    changes = peek(db)
    assert "+sound" in outline(changes) and "+broken" in outline(changes)
    assert "unprintable view" in [subject(c)["kind"] for c in changes if c["op"] == "object"]
    assert "cannot describe object" in db.pg.log.read_text()


HIDE = "UPDATE pg_proc SET oid = oid::int + 100000 WHERE proname = 'sind'"
MEND = HIDE.replace("+", "-")


def follow(db):
    return db.apply("--sync-schema=all", db.capture("--slot=c"))


@pytest.mark.parametrize(
    "change",
    [
        "DROP MATERIALIZED VIEW m",
        "COMMENT ON MATERIALIZED VIEW m IS 'x'",
        "ALTER MATERIALIZED VIEW m RENAME TO n",
        f"{MEND}; ALTER MATERIALIZED VIEW m RENAME TO n",
    ],
)
def test_a_target_warns_of_an_unprintable_object_and_keeps_its_own(db, change):
    db.source("CREATE MATERIALIZED VIEW m AS SELECT sind(1)")
    follow(db)
    before = db.target("SELECT 'm'::regclass::oid")
    db.source(HIDE)
    follow(db)
    db.source(change)
    assert "warning: unprintable materialized view" in follow(db)
    assert db.target("SELECT 'm'::regclass::oid") == before


@pytest.mark.parametrize("writer", ["capture", "worker", "selection"])
def test_a_snapshot_names_an_unprintable_object(db, writer):
    db.source(f"CREATE INDEX broken ON log (sind(n)); INSERT INTO log VALUES (1); {HIDE}")
    if writer == "worker":
        db.source("CREATE EXTENSION pgrepack_fmt")
        [(spool,)] = db.source("SELECT pgrepack_fmt.spool_start('w')")
        db.source("SELECT pgrepack_fmt.spool_cut('w')")
    else:
        spool = db.capture("--slot=c", *["--table=log"] * (writer == "selection"))
    assert "warning: unprintable index broken" in db.apply("--sync-schema=all", spool)
    assert db.target("TABLE log") == [(1,)]


def test_what_an_extension_adopts_is_not_dropped(db):
    members = ["FUNCTION app.twice", "TABLE app.people", "VIEW app.glad", "DOMAIN app.feeling", "TYPE app.mood"]
    members += ["SCHEMA app", "SEQUENCE counter", "CAST (log AS text)"]
    objects = "SELECT oid FROM pg_class UNION SELECT oid FROM pg_type UNION SELECT oid FROM pg_proc"
    objects += " UNION SELECT oid FROM pg_constraint ORDER BY 1"
    db.source("CREATE EXTENSION tcn; CREATE SEQUENCE counter; CREATE CAST (log AS text) WITH INOUT")
    follow(db)
    before = db.target(objects)
    for verb in ("ADD", "DROP"):
        for member in members:
            db.source(f"ALTER EXTENSION tcn {verb} {member}")
        db.source("INSERT INTO app.people DEFAULT VALUES")
        assert not [line for line in outline(peek(db)) if line[0] == "-"]
        assert ("warning: adopted function twice" in follow(db)) == (verb == "ADD")
        assert db.target(objects) == before
    db.assert_equal()


def test_a_base_snapshot_does_without_the_members_of_a_dropped_extension(db):
    db.source("CREATE EXTENSION tcn; CREATE INDEX ON log (app.twice(n))")
    db.capture("--slot=c")
    db.source("ALTER EXTENSION tcn ADD TABLE log; ALTER EXTENSION tcn ADD FUNCTION app.twice")
    db.source("DROP EXTENSION tcn")
    db.changecat("compact", db.capture("--slot=c"), "-o", db.stream)
    db.apply("--sync-schema=all", db.stream)
    db.assert_same_schema()


def test_a_renamed_role_shows_with_the_next_change_of_an_object(db):
    db.source("CREATE ROLE author; ALTER TABLE log OWNER TO author")
    follow(db)
    db.source("ALTER ROLE author RENAME TO writer")
    db.source("COMMENT ON TABLE log IS 'x'")
    assert [c["object"]["owner"] for c in peek(db) if c["op"] == "object"] == ['"author"', '"writer"']
    follow(db)
    db.assert_same_schema()


def test_the_workers_stream_has_the_whole_schema(db):
    db.source("CREATE EXTENSION pgrepack_fmt; CREATE ROLE author")
    [(spool,)] = db.source("SELECT pgrepack_fmt.spool_start('w')")
    db.source("SELECT pgrepack_fmt.spool_cut('w')")
    assert "pgrepack_fmt" not in db.apply("--sync-schema=all", spool).replace(spool, "")
    db.target("CREATE EXTENSION pgrepack_fmt")
    for step in (
        "INSERT INTO app.people DEFAULT VALUES; ALTER TYPE app.mood ADD VALUE 'calm'",
        """CREATE TABLE t (id serial PRIMARY KEY, who int REFERENCES app.people, f app.feeling DEFAULT 'calm');
        INSERT INTO t (who) VALUES (1); CREATE INDEX ON t (app.twice(who)); INSERT INTO t (who) VALUES (1)""",
        "ALTER TYPE app.mood RENAME VALUE 'glad' TO 'happy'; ALTER SCHEMA app RENAME TO shop",
        "CREATE POLICY own ON t TO author USING (who = 1); GRANT SELECT ON t TO author; COMMENT ON TABLE t IS 'x'",
        "DROP VIEW shop.glad; DROP INDEX shop.by_secret; ALTER TABLE t ALTER id TYPE bigint; DROP TABLE log",
    ):
        db.source(step)
        db.source("SELECT pgrepack_fmt.spool_cut('w')")
        db.apply("--sync-schema=all", spool)
        db.assert_same_schema()
    db.assert_equal()


def plan_nodes(node):
    return [node, *(inner for child in node.get("Plans", []) for inner in plan_nodes(child))]


def test_finding_namesakes_scans_no_catalog(own_pair):
    db = own_pair(autovacuum="off")
    db.source("".join(f"CREATE DOMAIN d{i} AS int CHECK (true);" for i in range(1000)))
    db.source("DELETE FROM pg_constraint WHERE contypid = 0")  # so that the statistics take 0 to be rare
    db.source("ANALYZE; CREATE DOMAIN d AS int CONSTRAINT same CHECK (true)")
    for first in range(0, 5000, 500):
        db.source(";".join(f"CREATE TABLE t{first + i} (n int CONSTRAINT same CHECK (n > 0))" for i in range(500)))
    planner = "".join(
        f"SET enable_{x} = off;" for x in "seqscan hashjoin mergejoin bitmapscan memoize material".split()
    )
    query = db.pg.run(probe(), "namesakes").decode()
    prepare = f"SET jit = off; SET plan_cache_mode = force_generic_plan; PREPARE q AS {query};"
    names = """('{public,public,public,""}', '{t4000,d,"",""}', '{same,same,t4000,public}')"""
    for statistics in ("", "ANALYZE;"):
        [([explained],)] = db.source(
            f"{statistics}{planner}{prepare} EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) EXECUTE q{names}"
        )
        assert explained["Plan"]["Actual Rows"] == 4
        for node in (node for node in plan_nodes(explained["Plan"]) if "Relation Name" in node):
            assert "Index Cond" in node and node.get("Rows Removed by Filter", 0) <= 1, node
            assert node["Shared Hit Blocks"] + node["Shared Read Blocks"] <= 5 * node["Actual Loops"], node


def test_a_column_whose_type_is_gone_blocks_no_slot(db):
    db.source("CREATE TYPE gone AS ENUM (); ALTER TABLE log ADD g gone; DELETE FROM pg_type WHERE typname = 'gone'")
    db.source("ALTER TABLE log DROP g")
    db.source("INSERT INTO log VALUES (1)")
    assert outline(peek(db))[-2:] == ["insert", "commit"]


def test_describing_waits_for_a_lock_and_holds_none_meanwhile(db):
    db.source("CREATE INDEX ON app.people (mood); CREATE INDEX ON log (n)")
    end = db.pg.wal_end("source")
    locker = db.pg.connect("source").cursor()
    locker.execute("BEGIN; LOCK log")
    options = ("-dsource", "-Ss", "--start", "--no-loop", "-oformat-version=2", "-E", end, "-f", db.stream)
    receiver = db.pg.spawn("pg_recvlogical", *options, env=db.pg.env | {"PGOPTIONS": "-c wal_sender_timeout=2s"})
    wait_for(lambda: db.source("SELECT FROM pg_locks WHERE NOT granted"))
    locker.execute("LOCK app.people")
    time.sleep(3)
    locker.execute("COMMIT")
    assert receiver.wait(timeout=30) == 0
    assert "+log_n_idx" in outline(read(db.pg, db.stream))


@pytest.mark.parametrize("version", ["1", "2"])
def test_a_writer_that_was_open_across_a_rename_has_the_new_names(db, version):
    db.source("CREATE TYPE pair AS (m app.mood); CREATE TABLE app.t (m app.mood, many app.mood[], p pair)")
    writer = db.pg.connect("source").cursor()
    insert = "INSERT INTO app.t VALUES ('glad', '{glad}', '(glad)')"
    writer.execute(f"BEGIN; {insert}; CREATE TEMP TABLE own (); {insert}")
    db.source("ALTER TYPE app.mood RENAME VALUE 'glad' TO 'happy'; ALTER SCHEMA app RENAME TO renamed")
    writer.execute("COMMIT")
    rows = db.changes(db.receive(f"-oformat-version={version}", "-ooperations=insert"))
    assert len(rows) == 2 and all("renamed" in str(row) and str(row).count("happy") == 3 for row in rows), rows


STATEMENTS = """CREATE SCHEMA {new}
ALTER SCHEMA {schema} RENAME TO {new}
CREATE TYPE {schema}.{new} AS ENUM ('a', 'b')
ALTER TYPE {enum} ADD VALUE '{new}'
ALTER TYPE {label} TO '{new}'
ALTER TYPE {type} RENAME TO {new}
ALTER TYPE {type} SET SCHEMA {schema}
CREATE DOMAIN {schema}.{new} AS {type} CHECK (VALUE::text <> '')
CREATE TYPE {schema}.{new} AS (a int, b {type})
CREATE TYPE {schema}.{new} AS RANGE (subtype = {enum})
DROP TYPE {type} CASCADE
CREATE TABLE {schema}.{new} (id serial PRIMARY KEY, a int, b {type}, c {type}[])
CREATE TABLE {schema}.{new} (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, a int, t text) WITH (fillfactor = 90)
CREATE TABLE {schema}.{new} AS SELECT 1 AS id, 2 AS a
CREATE TABLE {new} () INHERITS ({table})
CREATE TABLE {new} (id int, a int) PARTITION BY LIST (a); CREATE TABLE {new}_rest PARTITION OF {new} DEFAULT
CREATE TEMP TABLE {new} (LIKE {table} INCLUDING ALL)
ALTER TABLE {table} RENAME TO {new}
ALTER TABLE {table} SET SCHEMA {schema}
ALTER TABLE {table} OWNER TO {role}
ALTER TABLE {table} ADD {new} {type}
ALTER TABLE {table} ADD {new} float DEFAULT random()
ALTER TABLE {table} ADD {new} int GENERATED BY DEFAULT AS IDENTITY
ALTER TABLE {table} ADD CHECK ({function}(a) <> 7)
ALTER TABLE {table} ADD FOREIGN KEY (a) REFERENCES {table}
ALTER TABLE {table} ADD UNIQUE (id, a)
ALTER TABLE {table} ALTER id SET GENERATED BY DEFAULT
ALTER TABLE {table} ALTER a TYPE int USING a + 0
ALTER TABLE {table} ALTER a SET DEFAULT {function}(NULL)
ALTER TABLE {table} REPLICA IDENTITY FULL
ALTER TABLE {table} SET (toast.autovacuum_enabled = off)
ALTER TABLE {table} SET UNLOGGED
ALTER TABLE {table} SET LOGGED
ALTER TABLE {column} TO {new}
ALTER INDEX {index} RENAME TO {new}
CREATE INDEX ON {table} ({function}(a))
DROP INDEX {index}
DROP TABLE {table} CASCADE
CREATE VIEW {schema}.{new} AS SELECT x FROM {table} x JOIN {table} y USING (id)
CREATE MATERIALIZED VIEW {schema}.{new} AS SELECT * FROM {table}
CREATE POLICY {new} ON {table} USING (a > 0)
CREATE STATISTICS {schema}.{new} ON id, a FROM {table}
CREATE TRIGGER {new} BEFORE UPDATE OF a ON {table} FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()
CREATE FUNCTION {schema}.{new}(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN {function}($1)
ALTER FUNCTION {function} RENAME TO {new}
ALTER FUNCTION {function} OWNER TO {role}
COMMENT ON INDEX {index} IS '{new}'
GRANT SELECT (a) ON {table} TO {role}
TRUNCATE {table} CASCADE
ANALYZE {table}""".splitlines()
ROWS = ["INSERT INTO {table} DEFAULT VALUES"]
CANDIDATES = """
    SELECT 'schema', nspname::text, oid FROM pg_namespace WHERE oid >= 16384 AND nspname !~ '^pg_' UNION ALL
    SELECT 'role', rolname, 0 FROM pg_roles WHERE rolname !~ '^pg_' UNION ALL
    SELECT 'function', oid::regproc::text, oid FROM pg_proc WHERE oid >= 16384 AND prorettype = 23 UNION ALL
    SELECT 'type', oid::regtype::text, oid FROM pg_type WHERE oid >= 16384 AND typtype IN ('e', 'd', 'r') UNION ALL
    SELECT 'enum', oid::regtype::text, oid FROM pg_type WHERE typtype = 'e' UNION ALL
    SELECT 'label', format('%s RENAME VALUE %L', enumtypid::regtype, enumlabel), oid FROM pg_enum UNION ALL
    SELECT CASE relkind WHEN 'i' THEN 'index' ELSE 'table' END, oid::regclass::text, oid FROM pg_class
    WHERE oid >= 16384 AND relkind IN ('r', 'p', 'i') AND relpersistence <> 't' AND relname !~ '^pg_' UNION ALL
    SELECT 'column', format('%s RENAME %I', attrelid::regclass, attname), attrelid FROM pg_attribute
    WHERE attrelid >= 16384 AND attnum > 0 AND NOT attisdropped AND attname NOT IN ('id', 'a') ORDER BY 3, 2"""


def migrate(db, chance, steps):
    cursors = [db.pg.connect("source").cursor() for _ in range(3)]
    for cursor in cursors:
        cursor.execute("SET lock_timeout = 5; BEGIN")
    for step in range(steps):
        cursor = chance.choice(cursors)
        cursor.execute(CANDIDATES)
        names = dict.fromkeys(("type", "enum", "table", "index", "function"), "missing")
        names |= {"label": "missing RENAME VALUE 'a'", "column": "missing RENAME a"}
        names |= {kind: name for kind, name, _ in chance.sample(cursor.fetchall(), cursor.rowcount)}
        statement = chance.choice(ROWS if chance.random() < 0.3 else STATEMENTS).format(new=f"n{step}", **names)
        # Some servers would let it drop what another open transaction has begun to use.
        for other in cursors if statement.startswith("DROP TYPE") else []:
            other.execute("COMMIT; BEGIN")
        try:
            cursor.execute(f"SAVEPOINT s; {statement}; {'ROLLBACK TO' if chance.random() < 0.1 else 'RELEASE'} s")
        except psycopg2.DatabaseError:
            cursor.execute("ROLLBACK TO s")
        if statement.startswith("DROP TYPE"):
            cursor.execute("COMMIT; BEGIN")
        elif chance.random() < 0.05:
            try:
                cursor.execute("PREPARE TRANSACTION 'p'")
                cursor.execute("COMMIT PREPARED 'p'")
            except psycopg2.errors.FeatureNotSupported:
                pass
            cursor.execute("BEGIN")
        elif chance.random() < 0.3:
            cursor.execute("COMMIT; BEGIN")
    for cursor in cursors:
        cursor.execute("COMMIT; DISCARD TEMP")
        cursor.connection.close()


def objects_of(changes):
    """Whether a reader knows a table that was dropped or is unlogged depends on where it began."""
    return [change | {"table": None} for change in changes if change["op"] == "object"]


def test_random_migrations_fold_into_the_last_schema_by_every_route(db, seed):
    db.source("CREATE ROLE reader LOGIN REPLICATION; CREATE ROLE author")
    schema = describe(db.pg, "source")
    migrate(db, random.Random(seed), 500)
    changes = peek(db)
    assert len(objects_of(changes)) > 100
    assert fold(schema, changes) == describe(db.pg, "source")

    assert peek(db, user="reader") == changes
    db.source("VACUUM FULL")
    after_rewrite = objects_of(peek(db))
    assert after_rewrite[: len(objects_of(changes))] == objects_of(changes)

    # A later start has other caches.
    db.source("SELECT FROM pg_logical_slot_get_binary_changes('s', NULL, 40)")
    rest = objects_of(read(db.pg, db.receive("-oformat-version=2")))
    assert rest and rest[::-1] == after_rewrite[::-1][: len(rest)]
