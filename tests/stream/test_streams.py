"""Stream files as pg_recvlogical leaves them, and input that is not what it should be."""

import signal
import subprocess

import pytest

from tests.harness.cluster import wait_for

LARGE = "INSERT INTO t SELECT i, md5(i::text) FROM generate_series(1000, 200000) i"


@pytest.fixture
def table(db):
    db.both("CREATE TABLE t (id int PRIMARY KEY, v text)")
    db.create_slot()
    return db


def peek(db):
    return [
        bytes(data) + b"\n"
        for (data,) in db.source("SELECT data FROM pg_logical_slot_peek_binary_changes('s', NULL, NULL)")
    ]


@pytest.mark.parametrize("by_pipe", [False, True])
def test_half_a_transaction_and_repeats_read_once(table, by_pipe):
    table.source("INSERT INTO t VALUES (1, 'one')")
    table.source(LARGE)
    table.source("DELETE FROM t WHERE id = 1000")
    frames = peek(table)
    assert len(frames) > 5
    content = b"".join(frames[:3]) + frames[3][:1000] + b"".join(frames[:4])[:-1] + b"".join(frames)
    table.stream.write_bytes(content)
    where = ("-",) if by_pipe else (table.stream,)
    report = table.changecat("verify", *where, stdin=content)
    assert "3 transactions, 199003 changes" in report and "1 frame cut short" in report
    table.changecat("apply", "-dtarget", *where, stdin=content)
    table.assert_equal()
    assert "nothing to apply" in table.apply(table.stream)


def test_a_transaction_with_no_commit_is_not_shown(table):
    table.source("INSERT INTO t VALUES (1, 'one')")
    table.source(LARGE)
    table.stream.write_bytes(b"".join(peek(table)[:-1]))
    assert [change["new"]["id"] for change in table.changes(table.stream)] == [1]
    assert "1 transaction with no commit" in table.changecat("verify", table.stream)


def test_rotation_by_sighup(table):
    receiver = table.pg.spawn("pg_recvlogical", "-dsource", "-Ss", "--start", "-f", table.stream)
    older = table.directory / "older.chg"
    table.source("INSERT INTO t VALUES (1, 'one')")
    wait_for(lambda: table.stream.exists() and b"one" in table.stream.read_bytes())
    table.stream.rename(older)
    receiver.send_signal(signal.SIGHUP)
    wait_for(
        lambda: table.source("INSERT INTO t SELECT max(id) + 1, 'more' FROM t")
        or table.stream.exists()
        and table.stream.stat().st_size
    )
    receiver.kill()
    table.await_idle_slots()
    table.receive()
    [(oid,)] = table.source("SELECT 't'::regclass::oid")
    assert f"table with OID {oid} is in an earlier file" in table.refused("dump", table.stream)
    table.apply(older, table.stream)
    table.assert_equal()


def test_files_out_of_order_are_refused(table):
    files = []
    for number in range(3):
        table.source(f"INSERT INTO t VALUES ({number})")
        files.append(table.receive(file=table.directory / f"{number}.chg"))
    assert len(table.changes("--op=insert", *files, files[1])) == 3
    assert "oldest first" in table.refused("dump", files[0], files[2], files[1])


FAMILY = """CREATE SCHEMA up; CREATE TABLE up.p (id int) PARTITION BY LIST (id);
    CREATE TABLE middle PARTITION OF up.p DEFAULT PARTITION BY LIST (id); CREATE TABLE leaf PARTITION OF middle DEFAULT;
    CREATE TABLE kept (id int)"""
SELECTION = "up.p,kept"
DEPARTURES = [
    "ALTER TABLE up.p RENAME TO gone",
    "ALTER TABLE up.p SET SCHEMA public",
    "ALTER SCHEMA up RENAME TO down",
    "ALTER TABLE up.p DETACH PARTITION middle",
    "CREATE SCHEMA changefile; ALTER TABLE up.p SET SCHEMA changefile",
]


def from_origin(query):
    return f"SELECT pg_replication_origin_session_setup('elsewhere'); {query}"


@pytest.fixture
def family(db):
    db.source(FAMILY)
    db.source("CREATE EXTENSION pgrepack_fmt; SELECT pg_replication_origin_create('elsewhere')")
    db.create_slot()
    yield db
    wait_for(lambda: not db.source("SELECT FROM pg_stat_activity WHERE query ~ '^SELECT pg_replication_origin_sess'"))
    db.source("SELECT pg_replication_origin_drop('elsewhere')")


def sent(db, slot="s", after="0/0"):
    """The events of each transaction, by its xid."""
    found = {}
    for xid, op, name, flags in db.source(
        f"""SELECT c.xid, op, table_name, flags
            FROM pg_logical_slot_peek_binary_changes('{slot}', NULL, NULL, 'tables', '{SELECTION}', 'origins', 'none'),
            pgrepack_fmt.read_frames(data) c WHERE op NOT IN ('begin', 'commit') AND c.lsn > '{after}'"""
    ):
        found.setdefault(xid, []).append((op, name, *(flags or [])))
    return found


def mark(db, marks):
    """Notes a place to which the slot could fall back."""
    marks.append(db.source("SELECT pg_current_wal_flush_lsn()")[0][0])


def assert_same_from_each(db, marks):
    for place in marks:
        db.source("SELECT pg_copy_logical_replication_slot('s', 'later')")
        db.source(f"SELECT pg_replication_slot_advance('later', '{place}')")
        assert list(sent(db, "later")) == list(sent(db, after=place)), place
        db.source("SELECT pg_drop_replication_slot('later')")


@pytest.mark.parametrize("departure", DEPARTURES)
def test_partitions_leave_in_the_transaction_that_moves_their_ancestor(family, departure):
    marks = []
    family.commit("INSERT INTO leaf VALUES (1)")
    mark(family, marks)
    moving = family.commit(departure)
    mark(family, marks)
    family.commit("INSERT INTO leaf VALUES (2)")
    assert list(sent(family))[-1] == moving and ("schema", "leaf", "left") in sent(family)[moving]
    assert_same_from_each(family, marks)


def test_partitions_enter_in_that_transaction_too(family):
    family.source("ALTER TABLE up.p RENAME TO gone")
    family.source("INSERT INTO leaf VALUES (1)")
    back = family.commit("ALTER TABLE up.gone RENAME TO p")
    events = sent(family)[back]
    assert [(name, "entered" in flags) for _, name, *flags in events] == [("p", True), ("middle", True), ("leaf", True)]


@pytest.mark.parametrize("use", ["INSERT INTO leaf VALUES (2)", "ANALYZE leaf"])
def test_a_departure_that_only_the_cache_knows_waits_for_a_transaction(family, use):
    marks = []
    family.commit("INSERT INTO leaf VALUES (1)")
    family.commit(from_origin(DEPARTURES[0]))
    mark(family, marks)
    silent = family.commit(use)
    family.source("SELECT pg_logical_emit_message(false, 'outside', '')")
    carrier = family.commit("INSERT INTO kept VALUES (1)")
    events = sent(family)
    assert silent not in events and events[0] == [("message", None)]
    assert events[carrier][0] == ("schema", "leaf", "left")
    assert_same_from_each(family, marks)


@pytest.mark.parametrize("before, after", [("up", "down"), ("down", "up")])
def test_a_writer_from_before_a_rename_does_not_depend_on_the_cache(family, before, after):
    marks = []
    if before != "up":
        family.source(f"ALTER SCHEMA up RENAME TO {before}")
    writer = family.pg.connect("source").cursor()
    writer.execute("BEGIN; INSERT INTO leaf VALUES (1)")
    for query in (f"ALTER SCHEMA {before} RENAME TO {after}", "INSERT INTO leaf VALUES (2)"):
        family.commit(query)
        mark(family, marks)
    writer.execute("COMMIT")
    mark(family, marks)
    family.commit("INSERT INTO leaf VALUES (3)")
    assert_same_from_each(family, marks)


def test_a_slot_that_fell_back_is_no_restored_source(family):
    """A copy of the slot stands for the position that a restart leaves."""

    def fall_back(slot):
        family.await_idle_slots()
        family.source(f"SELECT pg_drop_replication_slot('{slot}')")
        family.source(f"SELECT pg_copy_logical_replication_slot('earlier', '{slot}')")

    family.source("SELECT pg_drop_replication_slot('s')")
    family.capture("--no-snapshot", "--table", SELECTION)
    family.create_slot("r")
    family.source("INSERT INTO leaf VALUES (1)")
    family.source(DEPARTURES[0])
    family.create_slot("earlier")
    family.source("INSERT INTO leaf VALUES (2)")
    for number in range(2):
        family.capture()
        family.receive("-o", f"tables={SELECTION}", "-o", "operations=insert", slot="r")
        fall_back("s")
        fall_back("r")
        family.source(f"INSERT INTO kept VALUES ({number})")
    for source in (family.spool, family.stream):
        assert [change["table"] for change in family.changes("--op=insert", source)] == ["leaf", "kept"]


def test_a_lost_frame_is_a_gap(table):
    for number in range(3):
        table.source(f"INSERT INTO t VALUES ({number})")
    frames = peek(table)
    table.stream.write_bytes(b"".join(frames[:2] + frames[3:]))
    assert "found frame 3 where frame 2 should be" in table.refused_apply(table.stream)
    assert table.target("SELECT id FROM t") == [(0,)]


def test_a_row_that_holds_a_change_file(table):
    table.source("INSERT INTO t VALUES (1, 'one')")
    inner = b"".join(peek(table))
    table.both("CREATE TABLE files (content bytea)")
    table.source(f"INSERT INTO files VALUES ('\\x{inner.hex()}')")
    content = table.receive("-o", "compression=none").read_bytes()
    assert content.count(inner[:16]) == 1
    assert any("masked" in frame["flags"] for frame in table.lines("info", "--frames", table.stream))
    table.apply(table.stream)
    table.assert_equal()


@pytest.mark.parametrize(
    "content, words",
    [
        (b"", "file is empty"),
        (b'{"action":"B"}\n', "not a change file"),
        (b"\x1f\x8b" + bytes(99), "not a change file"),
    ],
)
@pytest.mark.parametrize("command", ["dump", "info", "verify"])
def test_foreign_input(db, command, content, words):
    db.stream.write_bytes(content)
    message = db.refused(command, db.stream)
    assert words in message and f'"{db.stream}" at offset 0' in message


def test_damage_names_its_offset(table):
    table.source("INSERT INTO t VALUES (1, 'one')")
    table.source("INSERT INTO t VALUES (2, 'two')")
    frames = peek(table)
    table.stream.write_bytes(b"".join(frames).replace(b"two", b"tw0"))
    assert f"at offset {len(frames[0] + frames[1])}: frame checksum" in table.refused("verify", table.stream)


def test_a_live_pipe_is_applied_as_it_comes(table):
    receiver = table.pg.spawn("pg_recvlogical", "-dsource", "-Ss", "--start", "-f", "-", stdout=subprocess.PIPE)
    table.pg.spawn("changecat", "apply", "-dtarget", "-", stdin=receiver.stdout)
    for count, statement in ((1, "INSERT INTO t VALUES (1)"), (199002, LARGE)):
        table.source(statement)
        wait_for(lambda: table.target("SELECT count(*) FROM t") == [(count,)])
    table.assert_equal()


def test_unchanged_toast_is_not_fetched_after_vacuum(db):
    db.both("CREATE TABLE t (id int PRIMARY KEY, n int, v text); ALTER TABLE t ALTER v SET STORAGE EXTERNAL")
    db.both("INSERT INTO t VALUES (1, 0, repeat('x', 9000))")
    db.create_slot()
    db.pg.script("source", "UPDATE t SET n = 1; DELETE FROM t; VACUUM t")
    assert db.changes(db.receive())[0]["unchanged"] == ["v"]


def test_stored_toast_of_both_methods(db):
    db.both(
        "CREATE TABLE t (id int PRIMARY KEY, a text COMPRESSION pglz, b bytea COMPRESSION lz4, c jsonb COMPRESSION lz4)"
    )
    db.create_slot()
    db.source(
        """INSERT INTO t SELECT n, v, v::bytea, to_jsonb(v) FROM (VALUES (50), (2000), (400000)) s(n),
           LATERAL (SELECT string_agg(repeat(left(md5((i % 977)::text), i % 9), i % 5),
           ' ') FROM generate_series(1, n) i) x(v)"""
    )
    db.apply(db.receive())
    db.assert_equal()


@pytest.mark.parametrize(
    "encoding, word", [("WIN1251", "привет"), ("EUC_JP", "日本語"), ("LATIN9", "€œ"), ("KOI8R", "да")]
)
def test_server_encodings(pairs, encoding, word):
    db = pairs(encoding)
    db.both(f'CREATE TABLE "{word}" ("{word}" text PRIMARY KEY)')
    db.capture("--table", f'"{word}"')
    db.source(f"INSERT INTO \"{word}\" VALUES ('{word}')")
    [change] = db.changes("--table", f'"{word}"', "--where", f'"{word}"={word}', db.capture())
    assert (change["table"], change["new"]) == (word, {word: word})
    db.apply(db.spool)
    db.assert_equal()
