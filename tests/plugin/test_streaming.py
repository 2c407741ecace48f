"""Transactions that the server streams before their commit come out as if it had not."""

import pytest

from tests.harness.cluster import wait_for

SCHEMA = """CREATE SCHEMA s; CREATE TYPE s.mood AS ENUM ('sad', 'glad');
            CREATE TABLE s.t (id serial PRIMARY KEY, v text, m s.mood DEFAULT 'sad');
            ALTER TABLE s.t ALTER v SET STORAGE EXTERNAL; CREATE TABLE other (id int)"""
FILL = "INSERT INTO s.t (v) SELECT md5(i::text) FROM generate_series(1, 700) i"
LARGE = "INSERT INTO s.t (v) SELECT repeat(md5(i::text), 9000) FROM generate_series(1, 3) i"
ELSEWHERE = "elsewhere: "
UNDONE_DDL = ["SAVEPOINT a", "ALTER TABLE s.t ADD n int", "ROLLBACK TO a", "RELEASE a"]
LATER_DDL = ["CREATE TABLE made (id int)", FILL, "ALTER TABLE s.t ADD n text", FILL]
TRANSACTIONS = {
    "rows": [FILL, "UPDATE s.t SET id = -id WHERE id % 3 = 0", "DELETE FROM s.t WHERE id % 5 = 0"],
    "toast": [LARGE, FILL, "UPDATE s.t SET m = 'glad'", "ALTER TABLE s.t REPLICA IDENTITY FULL", "DELETE FROM s.t"],
    "upserts": [FILL, "INSERT INTO s.t SELECT generate_series(1, 1400) ON CONFLICT (id) DO UPDATE SET v = 'again'"],
    "savepoints": [
        *("SAVEPOINT a", FILL, "SAVEPOINT b", "SELECT pg_logical_emit_message(true, 'lost', 'x')", FILL),
        *("ROLLBACK TO b", "SELECT pg_logical_emit_message(true, 'kept', '')", FILL, "RELEASE a"),
    ],
    "a message just before what is rolled back": [
        *("SAVEPOINT a", "INSERT INTO other VALUES (1)", "RELEASE a", "SELECT pg_logical_emit_message(true, 'p', '')"),
        *("SAVEPOINT b", "INSERT INTO s.t (id) SELECT generate_series(1, 900)", "ROLLBACK TO b", FILL),
    ],
    "all rolled back": ["SAVEPOINT a", FILL, "ROLLBACK TO a"],
    "ddl": [
        *(FILL, "ALTER TABLE s.t ADD n int DEFAULT 7", "CREATE TABLE made AS TABLE s.t", "CREATE INDEX ON made (v)"),
        *("ALTER TYPE s.mood RENAME VALUE 'sad' TO 'blue'", FILL, "ALTER TABLE s.t DROP n", FILL, "DROP TABLE made"),
    ],
    "ddl rolled back": [
        *("SAVEPOINT a", "ALTER TABLE s.t ADD n int", "CREATE TABLE made (id int)", FILL),
        *("INSERT INTO made SELECT generate_series(1, 900)", "ROLLBACK TO a", "ALTER TABLE s.t ADD n text", FILL),
    ],
    "ddl rolled back and done again later": [*UNDONE_DDL, *LATER_DDL],
    "rewrites": [FILL, "ALTER TABLE s.t ALTER id TYPE int8", "ALTER TABLE s.t ADD r float8 DEFAULT random()", FILL],
    "truncate": [FILL, "TRUNCATE s.t, other RESTART IDENTITY", FILL],
    "renames by others": [
        *(FILL, ELSEWHERE + "ALTER TYPE s.mood RENAME VALUE 'sad' TO 'blue'", FILL),
        ELSEWHERE + "ALTER SCHEMA s RENAME TO renamed",
    ],
    "a table made meanwhile": [
        *("INSERT INTO other VALUES (1)", "SAVEPOINT a", "ALTER TABLE s.t ADD n int", "INSERT INTO s.t DEFAULT VALUES"),
        *(ELSEWHERE + "CREATE TABLE late (id int)", FILL, "ROLLBACK TO a", "INSERT INTO late VALUES (1)", FILL),
    ],
    "an origin": [
        *(
            ELSEWHERE
            + "SELECT pg_replication_origin_create('upstream') WHERE NOT EXISTS (TABLE pg_replication_origin)",
        ),
        *("SELECT pg_replication_origin_session_setup('upstream')", FILL, FILL),
    ],
}
PEEK = "pg_logical_slot_peek_binary_changes('s', NULL, NULL, 'format-version', '{}')"


def play(db, statements, before_commit=lambda: None):
    with db.pg.connect("source").cursor() as cursor:
        cursor.execute("BEGIN")
        for statement in statements:
            if statement.startswith(ELSEWHERE):
                db.source(statement.removeprefix(ELSEWHERE))
            else:
                cursor.execute(statement)
        before_commit()
        cursor.execute("COMMIT")
        cursor.connection.close()


def decode(db, memory, version=2):
    query = f"SET logical_decoding_work_mem = '{memory}'; SELECT data FROM {PEEK.format(version)}"
    return b"".join(bytes(data) for (data,) in db.source(query))


def staged_files(db):
    return list((db.pg.data / "pg_replslot").glob("*/*.staged"))


@pytest.fixture
def source(db):
    db.source(SCHEMA)
    db.create_slot()
    yield db
    db.pg.end_children()
    db.source("SELECT pg_replication_origin_drop(roname) FROM pg_replication_origin")


@pytest.mark.parametrize("name", TRANSACTIONS)
def test_the_frames_are_the_same(source, name):
    db = source
    end = []
    db.source("SELECT pg_copy_logical_replication_slot('s', 'live')")
    live = db.pg.spawn("pg_recvlogical", "-dsource", "-Slive", "--start", "-oformat-version=2", "-f", db.stream)

    def await_staging():
        end.append(db.pg.wal_end("postgres"))
        wait_for(lambda: db.source(f"SELECT FROM pg_stat_replication WHERE sent_lsn >= '{end[0]}'"))
        assert live.poll() is None and (staged_files(db) or name == "all rolled back")

    play(db, TRANSACTIONS[name], await_staging)
    db.source("INSERT INTO other VALUES (-1)")
    assert decode(db, "64kB", 1) == decode(db, "1GB", 1)
    whole = decode(db, "1GB")
    assert decode(db, "64kB") == whole
    wait_for(lambda: db.stream.exists() and db.stream.read_bytes().replace(b"\n", b"") == whole.replace(b"\n", b""))
    assert not staged_files(db)


def test_ddl_rolled_back_before_the_confirmed_position(source):
    db = source
    confirm = "SELECT pg_replication_slot_advance('s', pg_current_wal_flush_lsn())"
    play(db, [*UNDONE_DDL, ELSEWHERE + "INSERT INTO other VALUES (1)", ELSEWHERE + confirm, *LATER_DDL])
    assert decode(db, "64kB") == decode(db, "1GB") != b""


def test_catalog_rows_take_the_place_of_ones_rolled_back(source):
    db = source
    undone = ["SAVEPOINT a", *(f"CREATE TABLE gone{n} ()" for n in range(40)), "ROLLBACK TO a"]
    vacuum = ELSEWHERE + "VACUUM (INDEX_CLEANUP ON) pg_class"
    later = [f"INSERT INTO t{n} VALUES ({n}); ALTER TABLE t{n} RENAME TO t{n + 1}" for n in range(40)]
    play(db, [*undone, vacuum, "CREATE TABLE t0 (id int)", *later])
    db.stream.write_bytes(decode(db, "1GB"))
    assert [c["table"] for c in db.changes(db.stream) if c["op"] == "insert"] == [f"t{n}" for n in range(40)]


def test_a_commit_right_after_a_block(source):
    db = source
    for rows in range(380, 520):
        db.source(f"INSERT INTO other SELECT generate_series(1, {rows})")
    assert decode(db, "64kB") == decode(db, "1GB")


@pytest.mark.parametrize("ending", ["ROLLBACK", "PREPARE TRANSACTION 'p'"])
def test_it_is_not_spilled_and_leaves_nothing(source, ending):
    db = source
    db.source("SELECT pg_drop_replication_slot('s')")
    capture = db.start_capture("--no-snapshot")
    with db.pg.connect("source").cursor() as cursor:
        cursor.execute(f"BEGIN; CREATE TABLE made (id int); {FILL}; {FILL}")
        db.pg.wal_end("postgres")
        wait_for(lambda: staged_files(db))
        cursor.execute(ending)
        if ending != "ROLLBACK":
            cursor.execute("COMMIT PREPARED 'p'")
    db.source("INSERT INTO other VALUES (-1)")
    wait_for(lambda: any(change.get("table") == "other" for change in db.changes(db.spool)))
    assert len(db.changes(db.spool)) == (1 if ending == "ROLLBACK" else 1401)
    assert not staged_files(db) and capture.poll() is None
    counts = "SELECT stream_txns, spill_txns FROM pg_stat_replication_slots WHERE slot_name = 's' AND stream_txns > 0"
    assert wait_for(lambda: db.source(counts)) == [(1, 0)]
