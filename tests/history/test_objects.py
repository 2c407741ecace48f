"""What filter, compact, prune and recover make of objects and samples."""

import pytest

MIGRATIONS = [
    "CREATE INDEX item_name ON item (name); INSERT INTO item (name) VALUES ('b')",
    "DROP INDEX item_name",
    "CREATE TABLE part (id int PRIMARY KEY, item int); INSERT INTO part VALUES (1, 2)",
    "ALTER TABLE part ADD FOREIGN KEY (item) REFERENCES item",
    "ALTER SEQUENCE item_id_seq RENAME TO numbers",
    "ALTER TABLE item RENAME name TO title",
    "CREATE TABLE gone (id serial PRIMARY KEY); INSERT INTO gone DEFAULT VALUES",
    "DROP TABLE gone",
]
EVERYTHING = "--op=insert,update,delete,truncate,replace,schema,drop,object,sequence"


@pytest.fixture
def migrated(db):
    db.source(
        """CREATE TABLE item (id serial PRIMARY KEY, name text CHECK (name <> '')); CREATE TABLE other (n int);
           CREATE VIEW names AS SELECT name FROM item; INSERT INTO item (name) VALUES ('a')"""
    )
    db.capture()
    for migration in MIGRATIONS:
        db.source(migration)
        db.capture()
    return db


def states(db, path):
    lines = db.changes("--op=object,sequence", path)
    assert not any({"created", "altered", "dropped"} & set(line) for line in lines)
    return sorted((line | {"xid": 0} for line in lines), key=lambda line: (line["op"], line["catalog"], line["oid"]))


def fresh_snapshot(db, *options):
    fresh = db.directory / "fresh"
    db.changecat("capture", "-dsource", "--slot=fresh", "--create-slot", "-D", fresh, "--endpos=now", *options)
    db.changecat("compact", "-o", db.directory / "fresh.chg", fresh)
    return db.directory / "fresh.chg"


@pytest.mark.parametrize("command", ["filter", "recover"])
def test_copies_keep_everything(migrated, command):
    migrated.changecat(command, "-o", migrated.stream, migrated.spool)
    copied = migrated.changes(EVERYTHING, migrated.stream)
    assert copied == migrated.changes(EVERYTHING, migrated.spool)
    assert {"object", "sequence"} <= {line["op"] for line in copied}


def test_a_base_is_like_a_new_snapshot(migrated):
    migrated.changecat("prune", "--before=now", migrated.spool)
    base = migrated.batches()[0]
    assert states(migrated, base) == states(migrated, fresh_snapshot(migrated))
    ops = [line["op"] for line in migrated.lines("dump", EVERYTHING, base)][1:-1]
    ranks = [{"schema": 0, "object": 1, "sequence": 3}.get(op, 2) for op in ops]
    assert ranks == sorted(ranks) and ops.count("schema") == 3
    assert [(line["name"], line["value"]) for line in migrated.changes("--op=sequence", base)] == [("numbers", 2)]


def test_a_compacted_selection_has_only_its_tables_objects(migrated):
    migrated.changecat("compact", "--table=part", "-o", migrated.stream, migrated.spool)
    found = {line["name"] for line in states(migrated, migrated.stream)}
    assert {"part", "part_pkey"} <= found and not {"item", "item_pkey", "part_item_fkey", "other"} & found


@pytest.mark.parametrize("step, values, furthest", [(1, (5, 9, 7), 9), (-1, (-5, -9, -7), -9)])
def test_the_furthest_sample_is_kept(db, step, values, furthest):
    db.source(f"CREATE SEQUENCE s INCREMENT {step}; CREATE TABLE t (n int)")
    for value in values:
        db.source(f"SELECT setval('s', {value}); INSERT INTO t VALUES (1)")
        db.capture()
    db.changecat("compact", "-o", db.stream, db.spool)
    assert [line["value"] for line in db.changes("--op=sequence", db.stream)] == [furthest]


def test_a_stretch_keeps_rows_before_the_ddl_that_they_meet(db):
    db.source(
        """CREATE DOMAIN amount AS int; CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY, a int);
           CREATE TABLE c (id int PRIMARY KEY, n amount); CREATE TABLE d (id int PRIMARY KEY, v int)"""
    )
    db.capture("--no-snapshot")
    db.source("INSERT INTO a VALUES (1); INSERT INTO b VALUES (1, 1); INSERT INTO c VALUES (1, 1)")
    db.source("INSERT INTO d VALUES (1, 1)")
    db.source("ALTER TABLE b ADD CONSTRAINT link FOREIGN KEY (a) REFERENCES a")
    db.source("ALTER DOMAIN amount ADD CONSTRAINT positive CHECK (VALUE > 0)")
    db.source("UPDATE d SET v = 2")
    db.changecat("compact", "-o", db.stream, db.capture())
    lines = db.changes("--op=insert,update,object", db.stream)
    order = [line.get("name", line.get("table")) for line in lines if line["op"] != "object" or "created" in line]
    assert sorted(order[:2]) + order[2:] == ["a", "b", "link", "c", "positive", "d"]


@pytest.mark.parametrize("level", ["--sync-schema=tables", "--sync-schema=all"])
def test_a_stretch_replays(migrated, level):
    migrated.source("CREATE INDEX brief ON other (n)")
    migrated.source("ALTER INDEX brief RENAME TO briefer")
    migrated.source("DROP INDEX briefer")
    migrated.capture()
    migrated.apply(level, migrated.batches()[0])
    migrated.changecat("compact", "-o", migrated.stream, *migrated.batches()[1:])
    migrated.apply(level, migrated.stream)
    assert not migrated.target("SELECT FROM pg_class WHERE relname ~ '^brief'")
    migrated.assert_has_source_rows()


def test_a_table_goes_unlogged_and_comes_back(db):
    db.source("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    db.capture()
    db.source("ALTER TABLE t SET UNLOGGED; UPDATE t SET id = 2")
    db.changecat("prune", "--before=now", db.capture())
    assert not db.changes(db.spool)
    assert {"t", "t_pkey"} <= {line["name"] for line in states(db, db.spool)}
    db.source("ALTER TABLE t SET LOGGED")
    db.source("INSERT INTO t VALUES (3)")
    db.changecat("prune", "--before=now", db.capture())
    assert [line["new"]["id"] for line in db.changes(db.spool)[1:]] == [2, 3]
    assert states(db, db.batches()[0]) == states(db, fresh_snapshot(db))


def test_a_table_of_an_extension(db):
    db.capture()
    db.source("CREATE EXTENSION hstore; CREATE TABLE t (h hstore); INSERT INTO t VALUES ('a=>1')")
    db.source("ALTER EXTENSION hstore ADD TABLE t; INSERT INTO t VALUES ('b=>2')")
    db.changecat("prune", "--before=now", db.capture())
    assert [line["new"]["h"] for line in db.changes(db.spool)[1:]] == ['"a"=>"1"', '"b"=>"2"']
    assert states(db, db.batches()[0]) == states(db, fresh_snapshot(db))


def test_a_schema_that_is_not_whole_is_left_out(db):
    db.create_slot()
    db.source("CREATE TABLE t (id int PRIMARY KEY)")
    first = db.receive(file=db.directory / "1.chg")
    db.source("CREATE INDEX ON t (id); INSERT INTO t VALUES (1)")
    second = db.receive("-o", "format-version=2", file=db.directory / "2.chg")
    for command in ("filter", "compact"):
        db.changecat(command, "--force", "-o", db.stream, first, second)
        assert [db.lines("info", db.stream)[0][key] for key in ("format", "objects")] == [1, 0]
    db.changecat("filter", "--force", "--op=insert", "-o", db.stream, second)
    assert [db.lines("info", path)[0]["format"] for path in (second, db.stream)] == [2, 1]
    db.source("INSERT INTO t VALUES (2)")
    third = db.receive(file=db.directory / "3.chg")
    assert "with input in format 1" in db.refused("filter", "--force", "-o", db.stream, second, third)
    db.changecat("compact", "--force", "-o", db.stream, second, third)
    assert db.lines("info", db.stream)[0]["format"] == 1


def test_folding_after_a_discard(migrated):
    migrated.changecat("prune", "--before=now", "--discard", migrated.spool)
    migrated.source("CREATE INDEX later ON item (title); INSERT INTO item (title) VALUES ('c')")
    migrated.changecat("prune", "--before=now", migrated.capture())
    lines = migrated.changes("--op=object,insert,sequence", migrated.spool)
    assert [line["name"] for line in lines if "created" in line] == ["later"]
    assert [line["op"] for line in lines[-2:]] == ["insert", "sequence"]
