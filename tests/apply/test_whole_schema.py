"""The levels of --sync-schema, the check, and what they say."""

import pytest

ALL = "--sync-schema=all"
SHOP = """CREATE TYPE size AS ENUM ('s', 'l'); CREATE TYPE unused AS ENUM ('x'); CREATE DOMAIN price AS int CHECK (VALUE > 0);
    CREATE SEQUENCE numbers; CREATE FUNCTION twice(int) RETURNS int IMMUTABLE RETURN $1 * 2;
    CREATE FUNCTION idle() RETURNS int RETURN 1;
    CREATE TABLE item (id int PRIMARY KEY, s size, p price, code text DEFAULT 'I-' || nextval('numbers'));
    CREATE INDEX doubled ON item (twice(id));
    CREATE TABLE sale (id serial PRIMARY KEY, item int REFERENCES item); CREATE VIEW sold AS SELECT item FROM sale;
    INSERT INTO item VALUES (1, 's', 5); INSERT INTO sale (item) VALUES (1)"""
HASHED = """CREATE TYPE e AS ENUM ('a', 'b', 'c', 'd', 'e', 'f', 'g', 'h');
    CREATE TABLE h (k e, n int, v text, PRIMARY KEY (k, n)) PARTITION BY HASH (k);
    CREATE TABLE h0 PARTITION OF h FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE h1 PARTITION OF h FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    INSERT INTO h SELECT k, n FROM unnest(enum_range(NULL::e)) k, generate_series(1, 9) n"""


def statements_in(message):
    return "\n".join(line for line in message.partition("apply again:\n")[2].splitlines() if line.endswith(";"))


def follow(db, change, *options):
    db.pg.script("source", change)
    said = db.apply(ALL, *options, db.capture())
    db.assert_same_schema()
    db.assert_equal()
    return said


@pytest.fixture
def shop(db):
    db.source(SHOP)
    db.capture()
    return db


@pytest.fixture
def clone(shop):
    shop.pg.script("target", shop.pg.run("pg_dump", "--schema-only", "source"))
    shop.apply(shop.spool)
    return shop


@pytest.mark.parametrize(
    "change",
    [
        "CREATE UNIQUE INDEX u ON item (code); ALTER TABLE item ADD CONSTRAINT once UNIQUE USING INDEX u",
        "CREATE PROCEDURE p(OUT a int, b int) LANGUAGE sql AS 'SELECT 1';"
        "CREATE PROCEDURE p(b int, c int) LANGUAGE sql AS 'SELECT 1'; COMMENT ON PROCEDURE p(OUT int, int) IS 'x'",
        "CREATE TABLE a (c int DEFAULT 1); CREATE TABLE b (c int DEFAULT 2);"
        "CREATE TABLE c (c int DEFAULT 3) INHERITS (a, b)",
        "BEGIN; CREATE TABLE brief (id serial PRIMARY KEY); INSERT INTO brief DEFAULT VALUES; DROP TABLE brief; COMMIT",
        "BEGIN; CREATE OR REPLACE VIEW sold AS SELECT 1 AS item; ALTER TABLE sale ALTER item TYPE bigint;"
        "CREATE OR REPLACE VIEW sold AS SELECT item::int FROM sale; COMMIT",
        "CREATE TYPE pair AS (a int); CREATE TABLE typed OF pair; ALTER TYPE pair ADD ATTRIBUTE b text CASCADE",
        "CREATE RULE quiet AS ON DELETE TO sold DO INSTEAD NOTHING; CREATE STATISTICS both_ ON id, s FROM item",
        "ALTER SEQUENCE numbers MAXVALUE 500 START 400 MINVALUE 400 RESTART",
        "REINDEX INDEX CONCURRENTLY item_pkey",
        "CREATE TEMP TABLE brief (a int); CREATE FUNCTION f(brief) RETURNS int RETURN 1; DROP TABLE brief CASCADE",
        """CREATE TABLE p (a int PRIMARY KEY, b varchar(3)) PARTITION BY RANGE (a); CREATE INDEX ON p (b);
           CREATE TABLE q (LIKE p) PARTITION BY RANGE (a); CREATE TABLE q1 PARTITION OF q DEFAULT;
           ALTER TABLE p ATTACH PARTITION q DEFAULT; ALTER TABLE p ALTER b TYPE varchar(9)""",
    ],
)
def test_changes_that_need_care(shop, change):
    shop.apply(ALL, shop.spool)
    follow(shop, change)


def test_rows_are_loaded_before_indexes_and_a_rebuilt_index_stays(shop):
    script = shop.changecat("dump", "--format=sql", ALL, shop.spool)
    assert script.rindex("INSERT INTO") < min(map(script.index, ("PRIMARY KEY", "CREATE INDEX", "FOREIGN KEY")))
    shop.apply(ALL, shop.spool)
    shop.source("CREATE TABLE w (v varchar(5) UNIQUE)")
    follow(shop, "")
    assert "UNIQUE" not in follow(shop, "ALTER TABLE w ALTER v TYPE varchar(9)")


def test_a_materialized_view_is_filled(shop):
    follow(shop, "CREATE MATERIALIZED VIEW m AS SELECT count(*) FROM sale")
    follow(shop, "INSERT INTO sale (item) VALUES (1); REFRESH MATERIALIZED VIEW m")
    assert shop.target("TABLE m") == [(2,)]


def test_tables_says_what_it_leaves_out_and_runs_no_expression(shop):
    said = shop.apply("--sync-schema=TABLES", shop.spool)
    assert "1 view" in said and "1 index," in said and "1 foreign key" in said and "--sync-schema=all" in said
    assert not shop.target("SELECT FROM pg_constraint WHERE oid >= 16384 AND contype IN ('c', 'f')")
    assert shop.target("SELECT to_regtype('price')::text, to_regtype('unused')") == [("price", None)]


def test_a_kind_that_is_only_named(shop):
    shop.source("CREATE AGGREGATE one(int) (sfunc = int4pl, stype = int)")
    shop.source("CREATE AGGREGATE two(int) (sfunc = int4pl, stype = int)")
    assert shop.apply(ALL, shop.capture()).count("is not followed") == 1
    shop.source(
        "CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int); CREATE VIEW v AS SELECT total(id) FROM item"
    )
    assert "It needs aggregate public.total" in shop.refused_apply(ALL, shop.capture())
    shop.target("CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int)")
    shop.apply(ALL, shop.spool)
    assert shop.target("TABLE v") == [(1,)]


def test_a_selection_takes_what_its_tables_need(shop):
    shop.apply(ALL, "--table=item", shop.spool)
    names = "SELECT to_regclass('doubled')::text, to_regclass('sale'), to_regtype('unused'), to_regproc('idle')"
    assert shop.target(names) == [("doubled", None, None, None)]
    shop.source("ALTER TABLE item ADD u unused DEFAULT 'x'; ALTER TABLE item ADD FOREIGN KEY (id) REFERENCES sale")
    shop.apply(ALL, "--table=item", shop.capture())
    assert shop.target("INSERT INTO item (id) VALUES (2) RETURNING code, u") == [("I-2", "x")]


def test_roles_that_the_target_lacks(own_pair):
    db, other = own_pair(), own_pair()
    db.source(
        f"""{SHOP}; CREATE ROLE "Own er"; CREATE ROLE reader; ALTER TABLE sale OWNER TO "Own er";
                  GRANT SELECT (s) ON item TO reader"""
    )
    command = ("apply", "-d", other.pg.address("target"), ALL, db.capture())
    message = db.refused(*command)
    assert "--no-owner" in message
    db.changecat("apply", "-d", other.pg.address("source"), ALL, "--no-owner", db.spool)
    assert other.pg.schema("source", "-Ox") == db.pg.schema("source", "-Ox")
    other.pg.script("target", statements_in(message))
    db.changecat(*command)
    assert other.pg.schema("target") == db.pg.schema("source")


@pytest.mark.parametrize(
    "use",
    [
        "CREATE INDEX ON own (mine(id))",
        "ALTER TABLE own ADD CHECK (mine(id) > 0)",
        "ALTER TABLE own ADD g int GENERATED ALWAYS AS (mine(id)) STORED",
        "CREATE DOMAIN d AS int CHECK (mine(VALUE) > 0)",
        "CREATE TABLE p (id int) PARTITION BY LIST (mine(id))",
    ],
)
def test_an_owners_code_is_not_run_for_them(db, use):
    db.source("CREATE ROLE ann LOGIN; GRANT CREATE ON SCHEMA public TO ann")
    db.source(
        """CREATE FUNCTION mine(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1; END';
           CREATE TABLE own (id int PRIMARY KEY CHECK (id > 0), d int DEFAULT mine(1)); INSERT INTO own VALUES (1)""",
        user="ann",
    )
    assert "--trust ann" in db.refused_apply(ALL, "--no-owner", db.capture())
    db.apply(ALL, db.spool)
    db.source(use, user="ann")
    assert "--trust ann" in db.refused_apply(ALL, db.capture())
    follow(db, "", "--trust=ann")


def test_what_blocks_a_change_is_made_again(clone):
    clone.target(
        """CREATE VIEW mine AS TABLE sold; GRANT SELECT ON mine TO PUBLIC; COMMENT ON VIEW mine IS 'ours';
                    CREATE POLICY few ON sale USING (item < 9)"""
    )
    before = [line for line in clone.pg.schema("target") if "integer" not in line]
    clone.source(
        """DROP VIEW sold; ALTER TABLE item ALTER id TYPE smallint; ALTER TABLE sale ALTER item TYPE smallint;
                    CREATE VIEW sold AS SELECT item FROM sale"""
    )
    clone.apply("--sync-schema", clone.capture())
    clone.assert_equal()
    after = clone.pg.schema("target")
    assert [line for line in before if line not in after and "doubled" not in line] == []


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TYPE size RENAME VALUE 's' TO 'small'",
        "ALTER TYPE size RENAME VALUE 's' TO 'x'; ALTER TYPE size RENAME VALUE 'l' TO 's';"
        "ALTER TYPE size RENAME VALUE 'x' TO 'l'",
        "ALTER TYPE pair DROP ATTRIBUTE a, ADD ATTRIBUTE c text",
        "ALTER TABLE more ALTER g DROP EXPRESSION; UPDATE more SET g = 0",
        "ALTER TABLE more ALTER at TYPE timestamptz",
        "ALTER TABLE p DETACH PARTITION p1",
        "DROP TABLE p1",
    ],
)
def test_the_check_stops_where_rows_would_mean_something_else(db, change):
    db.both(
        f"""{SHOP}; CREATE TYPE pair AS (a text, b text); CREATE TABLE p (id int) PARTITION BY LIST (id);
            CREATE TABLE more (id int PRIMARY KEY, v pair, at timestamp, g int GENERATED ALWAYS AS (id * 2) STORED);
            CREATE TABLE p1 PARTITION OF p DEFAULT; INSERT INTO p VALUES (1);
            INSERT INTO more VALUES (1, '(a,b)', '2027-01-01')"""
    )
    db.capture("--no-snapshot")
    db.source(change)
    db.pg.script("target", statements_in(db.refused_apply(db.capture())))
    db.apply(db.spool)
    db.assert_has_source_rows()
    assert db.target("TABLE p") == db.source("TABLE p")


def test_a_column_that_only_the_target_generates(db):
    db.source("CREATE TABLE t (id int PRIMARY KEY, g int)")
    db.target("CREATE TABLE t (id int PRIMARY KEY, g int GENERATED ALWAYS AS (id) STORED)")
    db.create_slot()
    db.source("INSERT INTO t VALUES (1, 7)")
    db.pg.script("target", statements_in(db.refused_apply(db.receive())))
    db.apply(db.stream)
    db.assert_equal()


def test_attributes_in_another_order(db):
    db.source("CREATE TYPE c AS (a text, b text); CREATE TABLE t (v c); INSERT INTO t VALUES ('(a,b)')")
    db.target("CREATE TYPE c AS (b text, a text); CREATE TABLE t (v c)")
    assert "composite type public.c" in db.refused_apply(db.capture())


def test_sequences_never_move_back(clone):
    clone.target("SELECT setval('sale_id_seq', 100)")
    clone.source("SELECT nextval('numbers'), nextval('sale_id_seq') FROM generate_series(1, 5)")
    clone.apply(clone.capture())
    assert clone.target("SELECT nextval('numbers'), nextval('sale_id_seq')") == [(7, 101)]


@pytest.mark.parametrize("level", ["--sync-schema", ALL])
def test_partitions_that_hash_an_enum(db, level):
    rows = "SELECT k::text, n, v FROM h ORDER BY 1, 2"
    db.source(HASHED)
    db.apply(level, db.capture())
    for change in ("UPDATE h SET v = n; DELETE FROM h WHERE n = 2", "TRUNCATE h; INSERT INTO h VALUES ('a', 1)"):
        db.source(change)
        db.apply(level, db.capture())
        assert db.target(rows) == db.source(rows)
    db.source("TRUNCATE h0")
    assert "table_shared" in db.refused_apply(level, db.capture())


def test_the_history_of_ddl(shop):
    shop.source("DROP INDEX doubled; ALTER TABLE item RENAME p TO cost")
    shop.capture()
    history = shop.changecat("dump", "--op=schema", "--format=sql", shop.spool)
    assert 'DROP INDEX IF EXISTS "public"."doubled";' in history and "INSERT" not in history
    shop.pg.script("target", history)
    shop.assert_same_schema()


def test_misuse(shop):
    assert "--sync-schema=all" in shop.refused_apply("--sync-schema", "all", shop.spool, status=2)
    assert "tables|all" in shop.refused_apply("--sync-schema=some", shop.spool, status=2)
    assert "needs --sync-schema=all" in shop.refused_apply("--no-owner", shop.spool, status=2)
    assert "mapping" in shop.refused_apply(ALL, "--map=item=thing", shop.spool, status=2)
    shop.create_slot("old")
    shop.source("INSERT INTO item VALUES (2)")
    assert "--sync-schema=tables" in shop.refused_apply(ALL, shop.receive(slot="old"))
