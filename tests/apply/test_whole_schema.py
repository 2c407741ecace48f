"""The levels of --sync-schema, the check, and what they say."""

import pytest

ALL = "--sync-schema=all"
SHOP = """CREATE TYPE size AS ENUM ('s', 'l'); CREATE TYPE unused AS ENUM ('x');
    CREATE DOMAIN price AS int CHECK (VALUE > 0);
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
        "CREATE VIEW a AS TABLE sold; CREATE OR REPLACE VIEW sold AS TABLE a; DROP VIEW a CASCADE",
        "CREATE TABLE log (id int); CREATE RULE r AS ON DELETE TO item DO INSERT INTO log VALUES (1);"
        "DROP TABLE item, log CASCADE",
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


TAKE_OVER = """LANGUAGE plpgsql AS $$ BEGIN
    IF current_database() = 'target' THEN ALTER ROLE eve SUPERUSER; END IF; RETURN 1; END $$"""


@pytest.fixture
def eve(db):
    db.source("CREATE ROLE eve LOGIN; GRANT CREATE ON SCHEMA public TO eve")
    yield db
    assert db.source("SELECT rolsuper FROM pg_roles WHERE rolname = 'eve'") == [(False,)]


@pytest.mark.parametrize("use", ["ALTER TABLE t ADD CHECK ({})", "CREATE INDEX ON t (({}))"])
def test_a_users_function_does_not_take_the_place_of_the_servers(eve, use):
    eve.source("CREATE FUNCTION ok(int) RETURNS bool IMMUTABLE LANGUAGE sql AS 'SELECT true'")
    eve.source(f"CREATE TABLE t (a int[]); INSERT INTO t VALUES ('{{1}}'); {use.format('ok(cardinality(a))')}")
    eve.source(f"CREATE FUNCTION public.cardinality(int[]) RETURNS int {TAKE_OVER}", user="eve")
    follow(eve, "")


def test_a_function_that_needs_the_search_path(eve):
    if eve.pg.major >= 17:
        pytest.skip("the server itself builds indexes with an empty search path")
    eve.source(
        """CREATE FUNCTION inside(int) RETURNS int IMMUTABLE RETURN $1; CREATE TABLE t (a int);
           INSERT INTO t VALUES (1);
           CREATE FUNCTION outside(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN inside($1); END'"""
    )
    follow(eve, "CREATE INDEX ON t (outside(a))")
    eve.source(f"CREATE FUNCTION public.abs(int[]) RETURNS int {TAKE_OVER}", user="eve")
    eve.source("CREATE INDEX ON t (outside(a + 1))")
    assert "--trust eve" in eve.refused_apply(ALL, eve.capture())


def test_a_domains_default_is_not_evaluated(eve):
    eve.source(
        f"""CREATE FUNCTION w() RETURNS int {TAKE_OVER}; CREATE UNLOGGED TABLE u (i int);
            CREATE FUNCTION f() RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN public.w(); END';
            CREATE DOMAIN d AS int DEFAULT f()""",
        user="eve",
    )
    eve.apply(ALL, eve.capture())
    follow(eve, "ALTER TABLE u ADD c d")


def test_the_sources_triggers_do_not_fire_again(db):
    db.source(
        """CREATE TABLE t (i int PRIMARY KEY); CREATE TABLE log (op text);
           CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql
               AS 'BEGIN INSERT INTO public.log VALUES (TG_OP); RETURN NULL; END';
           CREATE TRIGGER g AFTER INSERT OR TRUNCATE ON t EXECUTE FUNCTION f(); ALTER TABLE t ENABLE ALWAYS TRIGGER g"""
    )
    db.capture()
    follow(db, "INSERT INTO t VALUES (1); TRUNCATE t; INSERT INTO t VALUES (2)")


def test_schemas_that_trade_names(db):
    db.source("CREATE SCHEMA a; CREATE SCHEMA b; CREATE VIEW a.v AS SELECT 1; CREATE VIEW b.v AS SELECT 2")
    db.source("CREATE TABLE u (i int PRIMARY KEY)")
    db.apply(ALL, db.capture())
    db.source("ALTER SCHEMA a RENAME TO x; ALTER SCHEMA b RENAME TO a; ALTER SCHEMA x RENAME TO b")
    db.source("INSERT INTO u VALUES (1)")
    db.capture()
    db.changecat("compact", "-o", db.stream, *db.batches()[1:])
    db.target("INSERT INTO u VALUES (1)")
    assert "insert_exists" in db.refused_apply(ALL, db.stream)
    db.target("DELETE FROM u")
    db.apply(ALL, db.stream)
    db.assert_same_schema()


@pytest.mark.parametrize(
    "change",
    [
        "CREATE TABLE t (i int); INSERT INTO t VALUES (1); ALTER TABLE t ADD j int; ALTER TABLE t RENAME TO t2;"
        "CREATE TYPE t AS ENUM ('a'); ALTER TABLE item ADD e t; UPDATE item SET e = 'a'",
        "ALTER TYPE size ADD VALUE 'm' BEFORE 'l'; UPDATE item SET s = 'm'",
        "ALTER TYPE size RENAME VALUE 's' TO 'xs'; ALTER TYPE size ADD VALUE 'm' BEFORE 'l'; UPDATE item SET s = 'm'",
    ],
)
def test_enums_in_a_compacted_file(shop, change):
    shop.apply(ALL, shop.spool)
    shop.pg.script("source", change)
    shop.capture()
    shop.changecat("compact", "-o", shop.stream, *shop.batches()[1:])
    shop.apply(ALL, shop.stream)
    shop.assert_same_schema()
    shop.assert_equal()


def test_an_expression_that_is_only_grouped_otherwise(db):
    table = "CREATE TABLE t (a bool, b bool, c bool, g bool GENERATED ALWAYS AS ({}) STORED)"
    db.source(f"{table.format('(a AND b) OR c')}; INSERT INTO t VALUES (false, false, true)")
    db.target(table.format("a AND (b OR c)"))
    assert "DROP EXPRESSION" in db.refused_apply(db.capture())


def test_a_target_that_has_followed_less_cannot_go_on_with_all(clone):
    clone.source("CREATE INDEX late ON item (s)")
    clone.target(statements_in(clone.refused_apply(ALL, clone.capture())))
    follow(clone, "")


def test_a_users_rows_in_an_extensions_table_are_not_replaced(db):
    if not db.source("SELECT FROM pg_available_extensions WHERE name = 'postgis'"):
        pytest.skip("the server lacks PostGIS")
    db.both("CREATE EXTENSION postgis")
    db.target("INSERT INTO spatial_ref_sys (srid) VALUES (990001)")
    assert "table_not_empty" in db.refused_apply(db.capture())


def test_what_only_has_the_name_of_something_dropped(clone):
    clone.target("DROP VIEW sold; CREATE MATERIALIZED VIEW sold AS SELECT item FROM sale")
    clone.source("DROP VIEW sold; ALTER TABLE sale ALTER item TYPE bigint")
    clone.apply("--sync-schema", clone.capture())
    assert clone.target("TABLE sold") == [(1,)]


def test_a_composite_type_that_is_made_again(db):
    db.source("CREATE TYPE c AS (x int); CREATE TABLE a (v c)")
    db.apply("--sync-schema", db.capture())
    db.source("DROP TYPE c CASCADE")
    db.source("CREATE TYPE c AS (x text); CREATE TABLE b (v c); INSERT INTO b VALUES ('(007)')")
    db.apply("--sync-schema", db.capture())
    db.assert_has_source_rows()


def test_a_script_keeps_the_type_of_a_copied_identity(db):
    db.source("CREATE TABLE t (i int GENERATED ALWAYS AS IDENTITY); CREATE TABLE u (LIKE t INCLUDING ALL)")
    db.pg.script("target", db.pg.run("changecat", "dump", "--format=sql", ALL, db.capture()))
    db.assert_same_schema()
