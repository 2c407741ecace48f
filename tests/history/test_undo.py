"""Undo on a database that went on living, and dump --diff."""

import pytest

SHOP = """CREATE TYPE mood AS ENUM ('low', 'high'); CREATE TYPE pair AS (m mood, n int);
          CREATE TABLE t (id int PRIMARY KEY, name varchar(9), amount int, m mood, ms mood[], p pair);
          INSERT INTO t SELECT i, 'n' || i, i, 'low', '{low,high}', ('low', i)::pair FROM generate_series(1, 3) i"""
MISTAKES = """INSERT INTO t VALUES (9, 'new', 9, 'low', '{low}', '(low,9)');
              UPDATE t SET name = 'x', m = 'high', p = '(high,0)' WHERE id = 1; DELETE FROM t WHERE id = 2"""


def incident(db, before, mistake, later="", options=()):
    """Gives the mistake's xid. The target is the twin that never made it."""
    db.both(before)
    db.capture(*options)
    xid = db.commit(mistake)
    for name in ("source", "target"):
        db.pg.script(name, later)
    db.capture()
    return xid


def write_patch(db, xid, *options):
    return db.said("undo", "--force", "--xid", xid, "-o", db.stream, *options, db.spool)


def undo(db, xid, *options):
    said = write_patch(db, xid, *options)
    db.changecat("apply", "-dsource", db.stream)
    return said


def refusal(db, xid, *options):
    message = db.refused("undo", "--xid", xid, "-o", db.stream, *options, db.spool)
    assert not db.stream.exists()
    return message


@pytest.mark.parametrize(
    "later",
    [
        "ALTER TABLE t RENAME name TO x; ALTER TABLE t RENAME amount TO name; ALTER TABLE t ADD amount text",
        "ALTER TABLE t ADD on_ bool DEFAULT true NOT NULL; ALTER TABLE t ALTER on_ DROP DEFAULT; VACUUM FULL t",
        "CREATE SCHEMA s; ALTER TABLE t SET SCHEMA s; CREATE TABLE t (id int); ALTER TABLE s.t DROP name",
        """ALTER TABLE t ADD q pair DEFAULT '(low,1)'; ALTER TYPE mood RENAME VALUE 'low' TO 'x';
           ALTER TYPE mood RENAME VALUE 'high' TO 'low'; ALTER TYPE pair DROP ATTRIBUTE n, ADD ATTRIBUTE z text""",
        "ALTER TABLE t ALTER name TYPE text; CLUSTER t USING t_pkey; VACUUM FULL pg_attribute",
        "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (amount)",
        "ALTER TABLE t DROP id; ALTER TABLE t ADD twice int GENERATED ALWAYS AS (amount * 2) STORED",
    ],
)
def test_the_patch_is_for_the_table_as_it_is_now(db, later):
    undo(db, incident(db, SHOP, MISTAKES, later))
    db.assert_equal()


@pytest.mark.parametrize("mistake", ["DELETE FROM t WHERE id = 1", "DELETE FROM t"])
@pytest.mark.parametrize(
    "later, column",
    [("ALTER amount TYPE int USING amount * 100", "amount"), ("ADD luck float8 DEFAULT random()", "luck")],
)
def test_a_later_rewrite_is_refused_also_if_it_met_no_row(db, mistake, later, column):
    message = refusal(db, incident(db, SHOP, mistake, f"ALTER TABLE t {later}"))
    assert f"column {column}" in message and "--trust-rewrites" in message


def test_a_rewrite_in_the_mistakes_own_transaction(db):
    mistake = "ALTER TABLE t ALTER amount SET DEFAULT 0; DELETE FROM t; ALTER TABLE t ALTER amount TYPE int8"
    assert "may have rewritten column amount" in refusal(db, incident(db, SHOP, mistake))


def test_a_rewrite_of_other_columns_does_not_matter(db):
    later = "ALTER TABLE t ALTER amount TYPE int USING amount * 100, ADD n serial"
    undo(db, incident(db, SHOP, "UPDATE t SET name = 'x'", later))
    assert db.source("SELECT name, amount FROM t ORDER BY id") == [("n1", 100), ("n2", 200), ("n3", 300)]


def test_trusted_rewrites(db):
    later = "ALTER TABLE t ALTER id TYPE int8, ALTER amount TYPE numeric; ALTER TABLE t ADD r int DEFAULT random() * 0"
    xid = incident(db, SHOP, MISTAKES, later)
    undo(db, xid, "--trust-rewrites")
    db.assert_equal()
    db.source("ALTER TABLE t ALTER name TYPE int USING 0")
    db.capture()
    db.stream.unlink()
    assert "--sync-schema --table public.t" in refusal(db, xid, "--trust-rewrites")


def test_format_1_cannot_tell_what_a_change_of_type_did(db):
    db.source(SHOP + "; ALTER TABLE t REPLICA IDENTITY FULL")
    db.create_slot()
    xid = db.commit("DELETE FROM t")
    db.source("ALTER TABLE t ALTER name TYPE text USING upper(name)")
    stream = db.receive(file=db.directory / "stream")
    assert "column name" in db.refused("undo", "--xid", xid, "-o", db.stream, stream)
    db.changecat("undo", "--xid", xid, "--trust-rewrites", "-o", db.stream, stream)
    db.source("ALTER TABLE t ADD late int")
    assert 'column "late"' in db.refused("apply", "-dsource", db.stream)


@pytest.mark.parametrize(
    "since",
    [
        "ALTER TABLE t RENAME name TO x; ALTER TABLE t ADD name varchar(9)",
        "ALTER TABLE t ALTER amount TYPE int USING amount * 100",
        "ALTER TABLE t RENAME TO old; CREATE TABLE t (LIKE old INCLUDING ALL)",
        "ALTER TYPE mood RENAME VALUE 'low' TO 'x'; ALTER TYPE mood RENAME VALUE 'high' TO 'low'",
    ],
)
def test_apply_refuses_a_patch_whose_table_has_changed(db, since):
    write_patch(db, incident(db, SHOP, "DELETE FROM t WHERE id = 1"))
    db.source(since)
    before = db.pg.contents("source")
    for options in ((), ("--sync-schema",)):
        message = db.refused("apply", "-dsource", *options, db.stream)
        assert "has changed since" in message and "--sync-schema" not in message
    assert db.pg.contents("source") == before


def test_a_patch_for_another_database_alters_nothing(db):
    write_patch(db, incident(db, SHOP, "DELETE FROM t WHERE id = 1"))
    db.target("DELETE FROM t; ALTER TABLE t RENAME name TO x")
    assert "--sync-schema" not in db.refused_apply("--sync-schema", db.stream)
    db.target("ALTER TABLE t RENAME x TO name")
    db.apply(db.stream)
    assert db.target("SELECT name FROM t") == [("n1",)]


def test_tables_that_were_emptied_since(db):
    tables = "CREATE TABLE a AS SELECT 1 id; CREATE TABLE b AS TABLE a; CREATE TABLE c AS TABLE a"
    mistake = "INSERT INTO a VALUES (2); TRUNCATE b; INSERT INTO c VALUES (2)"
    xid = incident(db, tables, mistake, "TRUNCATE b; DROP TABLE c")
    said = undo(db, xid)
    assert "has truncated it since" in said and "has dropped it since" in said
    db.assert_equal()
    db.source("CREATE TABLE c (id int)")
    db.capture()
    db.stream.unlink()
    assert "another table has taken its place" in refusal(db, xid)


@pytest.mark.parametrize("options", [("--origin=none",), ("--op=insert,delete",)])
def test_thinned_history_gives_no_old_row(db, options):
    db.source(SHOP + "; CREATE TABLE whole AS SELECT 1 id; ALTER TABLE whole REPLICA IDENTITY FULL")
    db.capture(*options)
    deleted, logged = db.commit("DELETE FROM t"), db.commit("DELETE FROM whole")
    db.capture()
    assert "leaves out changes" in refusal(db, deleted)
    undo(db, logged)
    assert db.source("TABLE whole") == [(1,)]


@pytest.mark.parametrize("options", [(), ("--no-snapshot",)])
def test_history_without_ddl_needs_trust(db, options):
    selection = ("--op=insert,update,delete", *options)
    before = SHOP + "; ALTER TABLE t REPLICA IDENTITY FULL"
    xid = incident(
        db, before, "DELETE FROM t WHERE id = 1", "ALTER TABLE t ALTER amount TYPE int USING +amount", selection
    )
    if not options:
        write_patch(db, xid)
    assert "--trust-rewrites" in (refusal(db, xid) if options else db.refused("apply", "-dsource", db.stream))
    undo(db, xid, "--trust-rewrites")
    db.assert_equal()


def test_excluded_columns(db):
    db.source(SHOP + '; CREATE TABLE "o tables=" (id int PRIMARY KEY, v int); INSERT INTO "o tables=" VALUES (1, 1)')
    db.capture('--exclude-column=t.amount,"o tables=".v')
    updated = db.commit("UPDATE t SET name = 'x', amount = 0")
    deleted = db.commit('DELETE FROM "o tables="')
    db.capture()
    assert "leaves out some of the table's columns" in refusal(db, deleted, "--partial")
    assert "--partial" in refusal(db, updated)
    undo(db, updated, "--partial")
    assert db.source("SELECT name, amount FROM t WHERE id = 1") == [("n1", 0)]


WITH_EVERYTHING = """
    CREATE SCHEMA s; CREATE TYPE s.mood AS ENUM ('low'); CREATE TYPE s.pair AS (m s.mood);
    CREATE TABLE owner (id int PRIMARY KEY); INSERT INTO owner VALUES (1);
    CREATE TABLE s.t (id serial PRIMARY KEY, n int GENERATED ALWAYS AS IDENTITY, owner int REFERENCES owner,
                      p s.pair DEFAULT '(low)', twice int GENERATED ALWAYS AS (id * 2) STORED CHECK (twice > 0));
    CREATE INDEX ON s.t (owner); COMMENT ON TABLE s.t IS 'kept'; GRANT SELECT ON s.t TO PUBLIC;
    CREATE FUNCTION s.f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
    CREATE TRIGGER f BEFORE INSERT ON s.t FOR EACH ROW EXECUTE FUNCTION s.f();
    CREATE TABLE child (t int PRIMARY KEY REFERENCES s.t); CREATE VIEW v AS SELECT id FROM s.t;
    INSERT INTO s.t (owner) VALUES (1), (1), (1); DELETE FROM s.t WHERE id = 3; INSERT INTO child VALUES (1);
    CREATE TABLE log (day int PRIMARY KEY, v text) PARTITION BY RANGE (day); CREATE INDEX ON log (v);
    CREATE TABLE log_1 PARTITION OF log FOR VALUES FROM (0) TO (9); CREATE TABLE log_2 PARTITION OF log DEFAULT;
    INSERT INTO log VALUES (1, 'a'), (10, 'b')"""


@pytest.mark.parametrize(
    "mistake",
    [
        "UPDATE s.t SET owner = NULL; DROP TABLE s.t CASCADE; INSERT INTO owner VALUES (2)",
        "DROP SCHEMA s CASCADE",
        "DROP TABLE log",
        "CREATE TABLE staging AS TABLE log_1; DROP TABLE log_1, staging",
    ],
)
def test_a_dropped_table_comes_back(db, mistake):
    write_patch(db, incident(db, WITH_EVERYTHING, mistake))
    db.changecat("apply", "-dsource", "--dry-run", db.stream)
    db.changecat("apply", "-dsource", db.stream)
    db.assert_equal()
    assert db.pg.schema("source", "-Nchangefile") == db.pg.schema("target")
    assert db.source("INSERT INTO s.t DEFAULT VALUES RETURNING id, n") == [(4, 4)]


def test_a_dropped_table_in_a_schema_that_has_moved_on(db):
    later = "ALTER TABLE owner RENAME TO owners; CREATE TABLE owner (id int PRIMARY KEY)"
    xid = incident(db, WITH_EVERYTHING, "DROP TABLE s.t CASCADE", later)
    assert "foreign key s.t_owner_fkey on t is not brought back" in write_patch(db, xid)
    db.source("CREATE TABLE s.t (later int)")
    assert "table s.t exists" in db.refused("apply", "-dsource", db.stream)
    db.source("DROP TABLE s.t")
    db.changecat("apply", "-dsource", db.stream)
    db.assert_equal()


def test_sequences_come_back_ahead_of_rows_that_no_sample_saw(db):
    db.source(
        """CREATE TABLE t (id serial, down int GENERATED BY DEFAULT AS IDENTITY (INCREMENT -1)) PARTITION BY LIST (id);
           CREATE TABLE rest PARTITION OF t DEFAULT; INSERT INTO t DEFAULT VALUES"""
    )
    db.capture()
    db.source("INSERT INTO t SELECT FROM generate_series(1, 2)")
    xid = db.commit("DROP TABLE t")
    db.capture()
    undo(db, xid)
    assert db.source("INSERT INTO t DEFAULT VALUES RETURNING *") == [(4, -4)]


def test_a_dropped_table_whose_type_has_changed_since_the_patch(db):
    xid = incident(db, SHOP, "DROP TABLE t")
    write_patch(db, xid)
    db.source("ALTER TYPE mood RENAME VALUE 'low' TO 'x'; ALTER TYPE mood RENAME VALUE 'high' TO 'low'")
    assert "has changed since" in db.refused("apply", "-dsource", db.stream)


def test_a_dropped_table_whose_parent_has_gone(db):
    write_patch(db, incident(db, WITH_EVERYTHING, "DROP TABLE s.t CASCADE"))
    db.source("DELETE FROM owner")
    assert "Bring it back first" in db.refused("apply", "-dsource", db.stream)
    db.source("INSERT INTO owner VALUES (1)")
    db.changecat("apply", "-dsource", db.stream)
    db.assert_equal()


STOCK = """CREATE TABLE t (id int PRIMARY KEY, name text, stock int);
           INSERT INTO t VALUES (1, 'lamp', 10), (2, 'desk', 20)"""


def test_a_row_that_took_the_key_is_left_alone(db):
    later = """DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (1, 'vase', 0);
               UPDATE t SET name = 'table' WHERE id = 2"""
    assert "other rows have taken their keys" in undo(db, incident(db, STOCK, "UPDATE t SET stock = 0", later))
    db.assert_equal()


def test_a_row_that_came_back_is_the_same_row(db):
    later = """UPDATE t SET name = 'x'; WITH gone AS (DELETE FROM t RETURNING *) INSERT INTO t TABLE gone;
               UPDATE t SET id = -id; UPDATE t SET id = -id"""
    undo(db, incident(db, STOCK, "UPDATE t SET stock = 0", later))
    db.assert_equal()


def test_keys_that_were_handed_on(db):
    later = "UPDATE t SET id = 3 WHERE id = 1; UPDATE t SET id = 1 WHERE id = 2"
    xid = incident(db, STOCK + "; UPDATE t SET name = 'alike'", "UPDATE t SET stock = 0", later)
    assert "another row has taken its key" in refusal(db, xid)
    write_patch(db, xid, "--partial")
    db.changecat("apply", "-dsource", "--on-conflict=merge", db.stream)
    assert db.source("SELECT stock FROM t") == [(0,), (0,)]


@pytest.mark.parametrize(
    "later, left",
    [
        ("UPDATE t SET n = 1 WHERE id = 1", [(1, 11, 1)]),
        ("DELETE FROM t WHERE id = 1", []),
        ("INSERT INTO t VALUES (1, 1, 7)", [(1, 1, 7), (1, 11, 0)]),
        ("INSERT INTO child VALUES (1, 11)", [(1, 11, 0)]),
    ],
)
def test_a_move_between_partitions_is_undone_whole_or_not_at_all(db, later, left):
    db.source(
        """CREATE TABLE t (id int, day int, n int, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
                 CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (0) TO (9); CREATE TABLE t2 PARTITION OF t DEFAULT;
                 CREATE TABLE child (id int, day int, FOREIGN KEY (id, day) REFERENCES t);
                 INSERT INTO t VALUES (1, 1, 0), (2, 2, 0)"""
    )
    db.capture()
    xid = db.commit("UPDATE t SET day = day + 10")
    db.capture()
    write_patch(db, xid)
    db.source(later)
    assert "move between partitions" in db.said("apply", "-dsource", "--on-conflict=merge", db.stream)
    assert db.source("TABLE t ORDER BY id, day") == left + [(2, 2, 0)]


def test_a_backfilled_column(db):
    later = "ALTER TABLE t ADD code text; UPDATE t SET code = name; ALTER TABLE t ALTER code SET NOT NULL"
    assert "run any backfill" in write_patch(db, incident(db, STOCK, "DELETE FROM t WHERE id = 1", later))
    assert "write the patch again" in db.refused("apply", "-dsource", db.stream)


def test_a_table_that_was_swapped_for_a_copy(db):
    later = "CREATE TABLE copy AS TABLE t; ALTER TABLE t RENAME TO old; ALTER TABLE copy RENAME TO t"
    assert "warning: the patch is for table public.old" in write_patch(db, incident(db, STOCK, "DELETE FROM t", later))


def test_migrations_that_cannot_be_undone(db):
    assert "only DROP TABLE is undone" in refusal(db, incident(db, STOCK, "ALTER TABLE t DROP name"))
    xid = db.commit("ALTER TABLE t ALTER stock TYPE int8 USING 0")
    db.capture()
    assert "--sync-schema --table public.t" in refusal(db, xid)


def test_a_rewrite_is_undone_as_updates_by_key(db):
    before = STOCK + "; CREATE TABLE u (id int PRIMARY KEY, n int UNIQUE); INSERT INTO u VALUES (1, 1), (2, 2), (3, 3)"
    mistake = "ALTER TABLE t ALTER stock TYPE int USING stock * 100; ALTER TABLE u ALTER n TYPE int USING n % 3 + 1"
    assert "public.t: 2 updates" in undo(db, incident(db, before, mistake, "UPDATE t SET name = 'later'"))
    db.assert_equal()


def test_a_dropped_table_brings_back_a_type_that_went_later(db):
    db.both(SHOP)
    db.capture()
    xids = db.commit("DROP TABLE t"), db.commit("DROP TYPE pair")
    db.capture()
    undo(db, ",".join(map(str, xids)))
    db.assert_equal()


def test_diff(db):
    db.source(SHOP + "; CREATE TABLE bare (n int); INSERT INTO bare VALUES (1)")
    db.capture()
    start = db.lsn()
    db.source("UPDATE t SET amount = 10, id = 7 WHERE id = 1")
    db.source("UPDATE t SET amount = 0 WHERE id = 7; UPDATE t SET m = m WHERE id = 3; DELETE FROM bare")
    db.source("DELETE FROM t WHERE id = 7")
    lines = db.changecat("dump", "--diff", "--start", start, db.capture()).splitlines()
    assert [" ".join(line.split()[2:]) for line in lines if line.startswith(("UPDATE", "DELETE"))] == [
        "id: 1 -> 7, amount: 1 -> 10",
        "id=7 amount: 10 -> 0",
        "id=3 (no change)",
        "(no replica identity)",
        "id=7 name='n1' amount=0 m='low' ms='{low,high}' p='(low,1)'",
    ]
    assert db.changes("--diff", "--op=delete", "--table=t", db.spool)[0]["old"]["name"] == "n1"
    assert "amount: (unknown) -> 10" in db.changecat("dump", "--diff", db.batches()[-1])
    assert "cannot --follow" in db.refused("dump", "--diff", "--follow", db.spool, status=2)
