"""undo, filter, compact, prune and recover."""

import pytest

from tests.harness.cluster import wait_for


@pytest.fixture
def shop(db):
    db.source(
        """CREATE TABLE team (id int PRIMARY KEY, name text, story text);
           ALTER TABLE team ALTER story SET STORAGE EXTERNAL;
           CREATE TABLE player (id int PRIMARY KEY, team int REFERENCES team ON DELETE CASCADE ON UPDATE CASCADE);
           INSERT INTO team SELECT i, 'team' || i, repeat(i::text, 5000) FROM generate_series(1, 3) i;
           INSERT INTO player SELECT i, i % 3 + 1 FROM generate_series(1, 9) i"""
    )
    db.capture()
    db.source("UPDATE team SET id = 4, name = 'moved' WHERE id = 1")
    return db


def undo(db, *selection):
    said = db.said("undo", "--force", *selection, "-o", db.stream, db.capture())
    return said, ("apply", "-dsource", db.stream)


@pytest.mark.parametrize(
    "mistake",
    [
        "DELETE FROM team",
        "UPDATE team SET story = NULL, id = id + 10",
        "TRUNCATE team CASCADE",
        "ALTER TABLE team ALTER name TYPE text USING upper(name)",
        "INSERT INTO team VALUES (9); UPDATE team SET name = 'x'; DELETE FROM team WHERE id IN (4, 9)",
    ],
)
def test_undo(shop, mistake):
    before = shop.pg.contents("source")
    said, applying = undo(shop, "--xid", shop.commit(mistake))
    assert "public.team: " in said
    shop.changecat(*applying)
    assert shop.pg.contents("source") == before
    assert "applied before" in shop.said(*applying)


def test_undo_restores_only_what_changed(shop):
    xid = shop.commit("UPDATE team SET name = 'wrong'")
    shop.source("UPDATE team SET story = 'later' WHERE id = 2; UPDATE team SET name = 'later' WHERE id = 3")
    _, applying = undo(shop, "--xid", xid)
    assert "conflict update_differs in table public.team, key (id)=(3)" in shop.refused(*applying)
    shop.changecat(*applying, "--on-conflict=skip")
    assert shop.source("SELECT name, left(story, 5) FROM team ORDER BY id") == [
        ("team2", "later"),
        ("later", "33333"),
        ("moved", "11111"),
    ]


def test_undo_across_schema_changes(shop):
    shop.pg.script("source", "ALTER TABLE team ADD n int DEFAULT 7; ALTER TABLE team DROP name; VACUUM FULL team")
    before = shop.pg.contents("source")
    shop.changecat(*undo(shop, "--xid", shop.commit("DELETE FROM team"))[1])
    assert shop.pg.contents("source") == before


def test_undo_refusals(shop):
    def refusal(*selection, source=shop.spool):
        message = shop.refused("undo", *selection, "-o", shop.stream, source)
        assert not shop.stream.exists()
        return message

    deleted = shop.commit("DELETE FROM team WHERE id = 2")
    retyped = shop.commit("ALTER TABLE team ALTER name TYPE int USING 0")
    dropped = shop.commit("DROP TABLE player")
    shop.capture()
    assert "only part of transaction" in refusal("--xid", deleted, "--table=team")
    assert "row (id)=(2) in table public.team" in refusal(
        "--xid", deleted, "--table=team", "--partial", source=shop.batches()[-1]
    )
    assert "changed the table's columns" in refusal("--xid", retyped)
    assert "does not hold all its earlier rows" in refusal("--xid", dropped, source=shop.batches()[-1])
    assert "nothing to undo" in refusal("--xid=3")


def test_no_file_is_overwritten_or_left_half(shop):
    shop.stream.write_text("precious")
    assert "already exists" in shop.refused("filter", "-o", shop.stream, shop.capture())
    shop.batches()[1].write_bytes(shop.batches()[1].read_bytes()[:-60])
    shop.refused("filter", "--force", "-o", shop.stream, shop.spool)
    assert shop.stream.read_text() == "precious" and sorted(shop.directory.iterdir()) == [shop.stream, shop.spool]


def test_filter(shop):
    whole = shop.pg.run("changecat", "filter", "--table=team", "-o", "-", shop.capture())
    shop.changecat("apply", "-dtarget", "--sync-schema", "-", stdin=whole)
    assert (
        shop.pg.contents("target") == shop.pg.contents("source", like="target") and len(shop.pg.contents("target")) == 1
    )


def test_compact_gives_the_tables_as_of_a_moment(shop):
    then, moment = shop.pg.contents("source"), shop.now()
    shop.source("DELETE FROM team")
    shop.changecat("compact", "--end", moment, "-o", shop.stream, shop.capture())
    assert {change["op"] for change in shop.changes(shop.stream)} == {"replace", "row"}
    shop.apply("--sync-schema", shop.stream)
    assert shop.pg.contents("target") == then
    shop.apply(shop.spool)
    shop.assert_equal()


def test_prune_beside_a_writer_and_a_follower(shop):
    shop.start_capture("--seal-size=1")
    shop.pg.spawn("changecat", "apply", "-dtarget", "--sync-schema", "--follow", shop.spool)
    for number in range(10, 14):
        shop.source(f"INSERT INTO team VALUES ({number})")
        wait_for(lambda: shop.pg.contents("target") == shop.pg.contents("source"))
        files = shop.batches()
        assert "would fold" in shop.changecat("prune", "--before=now", "--dry-run", shop.spool) and set(files) <= set(
            shop.batches()
        )
        shop.changecat("prune", "--before=now", shop.spool)
    shop.pg.end_children()
    before = shop.pg.contents("source")
    shop.changecat(*undo(shop, "--xid", shop.commit("DELETE FROM team"))[1])
    assert shop.pg.contents("source") == before
    assert "were pruned" in shop.changecat("verify", shop.spool)
    shop.batches()[0].unlink()
    assert "is missing" in shop.refused("verify", shop.spool)


def test_discarding(shop):
    shop.apply("--sync-schema", shop.capture())
    shop.new_database("copy", template="target")
    shop.pg.rows("copy", "DROP SCHEMA changefile CASCADE")
    assert "discarded 2 files" in shop.changecat("prune", "--before=now", "--discard", shop.spool)
    assert "nothing to prune" in shop.changecat("prune", "--before=now", "--discard", shop.spool)
    shop.source("DELETE FROM player")
    shop.apply(shop.capture())
    shop.assert_equal()
    start = shop.refused("apply", "-dcopy", shop.spool).split()[-1].rstrip(".")
    shop.changecat("apply", "-dcopy", "--start", start, shop.spool)
    shop.assert_equal("copy")


@pytest.fixture
def numbers(db):
    db.both("CREATE TABLE t (id int PRIMARY KEY, v text)")
    db.create_slot("stream")
    db.capture("--no-snapshot")
    db.ends = []
    for number in range(4):
        db.source(f"INSERT INTO t VALUES ({number}, 'value {number}')")
        db.ends.append(db.lines("info", db.capture())[0]["end_lsn"])
    return db


def recovered(db, source):
    said = db.said("recover", "--force", "-o", db.directory / "saved.chg", source)
    changes = db.changes("--op=insert", db.directory / "saved.chg")
    return said, [change["new"]["id"] if "new" in change else "gap" for change in changes]


def test_recover_a_stream(numbers):
    content = numbers.receive(slot="stream").read_bytes()
    numbers.stream.write_bytes(content.replace(b"value 1", b"value X"))
    said, found = recovered(numbers, numbers.stream)
    assert found == [0, "gap", 2, 3] and f"lost: the transactions between {numbers.ends[0]} and" in said
    assert "has a gap" in numbers.refused_apply(numbers.directory / "saved.chg")
    assert numbers.target("SELECT id FROM t") == [(0,)]
    numbers.apply("--accept-gaps", numbers.directory / "saved.chg")
    assert numbers.target("SELECT count(*) FROM t") == [(3,)]

    # The rows after a lost schema cannot be read.
    numbers.stream.write_bytes(content.replace(b"value 0", b"value X"))
    assert recovered(numbers, numbers.stream)[1] == ["gap"]


def test_recover_a_spool_with_any_frame_damaged(numbers):
    for place, file in enumerate(numbers.batches()):
        whole = file.read_bytes()
        lost = [number if number != place else "gap" for number in range(4)]
        for frame in numbers.lines("info", "--frames", file):
            damaged = bytearray(whole)
            damaged[frame["offset"] + frame["stored"] - 12] ^= 4
            file.write_bytes(damaged)
            assert recovered(numbers, numbers.spool)[1] == (lost if frame["kind"] == "block" else [0, 1, 2, 3]), frame
        file.unlink()
        said, found = recovered(numbers, numbers.spool)
        assert found == lost and (place == 3 or f"and {numbers.ends[place]}" in said)
        file.write_bytes(whole)
