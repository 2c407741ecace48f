"""Stream files as pg_recvlogical leaves them, and input that is not what it should be."""

import signal
import subprocess

import pytest

from harness.cluster import wait_for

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
