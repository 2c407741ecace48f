"""The check with which a clone begins."""

import re

import pytest

STATEMENT = re.compile(r"\b(?:GRANT|ALTER|CREATE|SET|SELECT) [^\n]*;")


def command(db, *options, source="source", target="target"):
    return ("clone", "-d", source, "--target", target, "-D", db.spool, "--jobs=2", *options)


def findings(said):
    """Each error or warning, with the lines below it."""
    return re.split(r"\n(?=changecat: (?:error|warning))", said)


def assert_untouched(db):
    assert not db.source("TABLE pg_replication_slots")
    assert not db.target("SELECT FROM pg_namespace WHERE nspname = 'changefile'")


def test_one_run_lists_all_faults_and_their_hints_mend_them(db, own_pair):
    new = own_pair()
    db.source(
        """CREATE ROLE reader LOGIN; CREATE ROLE app; CREATE ROLE guest;
        CREATE EXTENSION pg_buffercache; CREATE SCHEMA shop AUTHORIZATION app; SET ROLE app;
        CREATE FUNCTION shop.twice(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 2 * $1';
        CREATE TABLE shop.item (id serial PRIMARY KEY, n int GENERATED ALWAYS AS (id + 1) STORED);
        CREATE INDEX ON shop.item (shop.twice(id));
        CREATE TABLE shop.note (item int REFERENCES shop.item);
        INSERT INTO shop.item DEFAULT VALUES; INSERT INTO shop.note VALUES (1);
        ALTER TABLE shop.note ENABLE ROW LEVEL SECURITY; GRANT SELECT ON shop.item TO guest """
    )
    new.target("CREATE ROLE writer LOGIN; ALTER DATABASE target SET default_transaction_read_only = on")
    sides = {"source": db.pg.address("source", "reader"), "target": new.pg.address("target", "writer")}

    said = db.refused(*command(db, **sides))
    for words in (
        'ALTER ROLE "reader" REPLICATION;',
        "may not read 3 relations: shop.item_id_seq, shop.item, shop.note",
        "row security hides rows",
        "no replica identity in 1 table",
        "the target is read-only",
        '2 roles that the target lacks: "app", "guest"',
        "a superuser to create 1 extension: pg_buffercache",
        "session_replication_role",
        "may not create schemas",
        "no member of",
        "--no-owner",
        "--trust app\n",
        "neither side was changed",
    ):
        assert words in said
    assert not db.source("TABLE pg_replication_slots")

    for finding in findings(said):
        if "would run with" not in finding:
            pg, side = (db.pg, "source") if re.search("on the source:|REPLICATION;", finding) else (new.pg, "target")
            pg.script(side, "SET default_transaction_read_only = off;" + "\n".join(STATEMENT.findall(finding)))
    assert "replica identity" not in db.said(*command(db, "--trust=app", **sides))
    assert new.pg.contents("target") == db.pg.contents("source")
    assert new.pg.schema("target") == db.pg.schema("source")


def test_server_settings(own_pair):
    db = own_pair(
        wal_level="replica",
        max_replication_slots=1,
        max_connections=6,
        max_wal_senders=1,
        max_worker_processes=0,
        max_prepared_transactions=0,
        max_locks_per_transaction=10,
        synchronous_standby_names="mover",
        synchronous_commit="local",
    )
    db.pg.script("source", "".join(f"CREATE TABLE t{i} (a text);" for i in range(150)))
    said = db.refused(*command(db, "--jobs=8", source="dbname=source application_name=mover"))
    for words in (
        "wal_level = replica",
        "1 free replication slot",
        "synchronous_standby_names",
        "error: the target has 5 free connections",
        "error: one transaction on the target takes about 450 locks",
        "150 tables, so each update or delete means copying it again: public.t0, public.t1",
        "and 145 more",
    ):
        assert words in said


def test_plugin_that_may_not_be_loaded(db):
    if not db.pg.limits_plugins:
        pytest.skip("this server loads any plugin")
    db.source("CREATE ROLE reader LOGIN REPLICATION; ALTER ROLE reader SET output_plugin_libraries = pgoutput")
    said = db.refused(*command(db, source="dbname=source user=reader"))
    assert "ALTER SYSTEM SET output_plugin_libraries" in said and "1 problem stops" in said
    assert_untouched(db)


def test_same_database_and_taken_slot(db):
    db.create_slot("taken")
    with db.pg.session("source") as rows:
        rows("BEGIN; SELECT txid_current()")
        said = db.refused(*command(db, "--slot=taken", target="source"))
    assert "are the same database" in said and 'slot "taken" already exists' in said and "2 problems" in said


def test_encoding_and_collations(db):
    if not db.source("SELECT FROM pg_collation WHERE collname = 'de-x-icu'"):
        pytest.skip("this server has no ICU")
    db.source(
        """CREATE TABLE t (a text COLLATE "de-x-icu" PRIMARY KEY); CREATE COLLATION own (locale = 'C');
        UPDATE pg_collation SET collcollate = 'xx_XX', collctype = 'xx_XX' WHERE collname = 'own'"""
    )
    db.pg.rows("postgres", "CREATE DATABASE narrow TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'")
    db.pg.rows("narrow", 'DROP COLLATION pg_catalog."de-x-icu"')
    said = db.refused(*command(db, target="narrow"))
    assert "encoding LATIN1 cannot hold" in said and '2 collations: "de-x-icu", own' in said


def test_other_data(db):
    db.both("CREATE TABLE t (a int PRIMARY KEY)")
    db.target(
        """CREATE TABLE emptied AS SELECT 1 a; DELETE FROM emptied; INSERT INTO t VALUES (1);
        CREATE TABLE big AS SELECT generate_series(1, 50000)"""
    )
    assert "other data, in 2 tables: public.big, public.t\n" in db.refused(*command(db))
    assert_untouched(db)
    db.target("DROP TABLE big; DELETE FROM t")
    assert "a comparison will list: public.emptied\n" in db.said(*command(db))


def test_what_is_needed_or_left_out(db):
    operator = "CREATE OPERATOR === (leftarg = int, rightarg = int, function = int4eq)"
    db.source(
        f"""{operator}; CREATE TABLE t (a int CHECK (a === a)); CREATE UNLOGGED TABLE scratch (a int);
        CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int); SELECT lo_create(0);
        ALTER DATABASE source SET work_mem = '5MB'"""
    )
    assert "is not followed: operator public.===(integer,integer)\n" in db.refused(*command(db))
    db.target(operator)
    said = db.said(*command(db))
    for words in ("large objects", "1 unlogged table: public.scratch", "aggregate public.total", "roles: work_mem"):
        assert words in said
    assert said.count("no replica identity") == 1


def test_selection_and_no_owner_count(db):
    db.source(
        """CREATE ROLE mover LOGIN REPLICATION; CREATE TABLE t (a int PRIMARY KEY); GRANT SELECT ON t TO mover;
        CREATE EXTENSION pg_buffercache; CREATE TABLE secret (a serial REFERENCES t); CREATE UNLOGGED TABLE u ()"""
    )
    db.target("ALTER DATABASE target OWNER TO mover; ALTER SCHEMA public OWNER TO mover")
    sides = {"source": "dbname=source user=mover", "target": "dbname=target user=mover"}
    assert "warning" not in db.said(*command(db, "--table=t", "--no-owner", **sides))


def test_missing_extension(db):
    db.source("CREATE EXTENSION pg_buffercache; UPDATE pg_extension SET extname = 'rare' WHERE oid >= 16384")
    assert "server lacks 1 extension: rare" in db.refused(*command(db))


def test_cast_that_a_view_needs(db):
    db.source(
        """CREATE TYPE e AS ENUM ('a'); CREATE FUNCTION f(e) RETURNS int LANGUAGE sql AS 'SELECT 1';
        CREATE CAST (e AS int) WITH FUNCTION f; CREATE VIEW v AS SELECT 'a'::e::int"""
    )
    assert "is not followed: cast (public.e AS integer)" in db.refused(*command(db))
    db.source("CREATE OR REPLACE VIEW v AS SELECT f('a') int4")
    db.said(*command(db))


def test_what_the_targets_role_cannot_touch(db):
    db.source("CREATE ROLE writer LOGIN; CREATE TABLE t (a int PRIMARY KEY)")
    db.both("CREATE FUNCTION f() RETURNS int LEAKPROOF LANGUAGE sql AS 'SELECT 1'")
    db.target("CREATE TABLE hidden AS SELECT 1")
    said = db.refused(*command(db, "--no-owner", target="dbname=target user=writer"))
    for words in ("LEAKPROOF: function public.f", "cannot read: public.hidden", "ALTER FUNCTION public.f() OWNER TO"):
        assert words in said
