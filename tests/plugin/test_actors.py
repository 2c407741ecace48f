"""Who ran each transaction: recording it, forging it, showing it and selecting by it."""

import psycopg2
import pytest

from tests.conftest import Pair
from tests.harness.cluster import Cluster

FIELDS = ("role", "acting_as", "application", "client", "statements")
STATEMENTS = "SET pgrepack_fmt.record_statements = on"
UNRECORDED = "SET pgrepack_fmt.record_actors = off"


@pytest.fixture(scope="module")
def preloaded():
    with Cluster(shared_preload_libraries="pgrepack_fmt", logical_decoding_work_mem="64kB") as pg:
        yield pg


@pytest.fixture
def db(preloaded):
    pair = Pair(preloaded)
    pair.source(
        """CREATE TABLE t (id int PRIMARY KEY, secret text); CREATE ROLE staff;
                   CREATE ROLE intern LOGIN IN ROLE staff; GRANT ALL ON t TO staff"""
    )
    yield pair
    pair.close()


def actors(db, *arguments):
    begins = [line for line in db.lines("dump", *arguments) if line["op"] == "begin" and not line.get("snapshot")]
    return [{name: line[name] for name in FIELDS if name in line} for line in begins]


def ids(db, *arguments):
    return [change["new"]["id"] for change in db.changes(*arguments)]


def insert(db, key, user="intern", application=""):
    db.source(f"SET application_name = '{application}'; INSERT INTO t VALUES ({key})", user)


def test_roles_and_selectors(db):
    db.source(
        """CREATE FUNCTION put(int) RETURNS void SECURITY DEFINER LANGUAGE sql AS 'INSERT INTO t VALUES ($1)';
                 INSERT INTO t VALUES (0)"""
    )
    db.capture()
    insert(db, 1, application="DBeaver 24.1 - Main")
    insert(db, 2, "postgres", "report, nightly")
    db.source("SET ROLE staff; INSERT INTO t VALUES (3); RESET ROLE", "intern")
    db.source("SELECT put(4)", "intern")
    db.source("SET SESSION AUTHORIZATION intern; INSERT INTO t VALUES (5)")
    spool = db.capture()
    assert actors(db, spool) == [
        {"role": "intern", "application": "DBeaver 24.1 - Main"},
        {"role": "postgres", "application": "report, nightly"},
        {"role": "intern", "acting_as": ["staff"]},
        {"role": "intern"},
        {"role": "postgres", "acting_as": ["intern"]},
    ]
    assert ids(db, "--role=INTERN", spool) == [1, 3, 4, 5]
    assert ids(db, "--role=staff,post*", spool) == [2, 3, 5]
    assert ids(db, "--application", 'DBeaver 24.1 - Main, "report, nightly"', spool) == [1, 2]
    assert ids(db, "--role=postgres", '--application=""', spool) == [5]
    assert 'no role in the input matches "intren"' in db.said("dump", "--role=intren", spool)
    assert "role 'intern' as 'staff'" in db.changecat("dump", spool)
    assert "role intern  application DBeaver 24.1 - Main" in db.changecat("info", "--transactions", spool)
    assert [line["role"] for line in db.lines("info", "--transactions", "--role=staff", spool)] == ["intern"]

    patch, saved = db.directory / "patch.chg", db.directory / "saved.chg"
    db.changecat("filter", "--role=staff", "-o", patch, spool)
    assert actors(db, patch) == [{"role": "intern", "acting_as": ["staff"]}]
    assert "patch" in db.changecat("info", patch)
    db.target("CREATE TABLE t (id int PRIMARY KEY, secret text)")
    db.apply("--role=intern", "--application=DBeaver*", spool)
    assert db.target("SELECT id FROM t") == [(1,)]
    db.changecat("recover", "-o", saved, spool)
    assert actors(db, saved) == actors(db, spool)


def test_what_was_not_recorded_is_an_error(db):
    db.capture()
    db.source(f"{UNRECORDED}; INSERT INTO t VALUES (1)")
    errors = db.refused("dump", "--role=intern", db.capture())
    assert "shared_preload_libraries" in errors and "--start" not in errors
    insert(db, 2)
    db.source(f"{UNRECORDED}; INSERT INTO t VALUES (3)")
    insert(db, 4)
    start = db.refused("dump", "--role=intern", db.capture()).split("--start ")[1].split()[0]
    assert ids(db, "--role=intern", "--start", start, db.spool) == [4]
    db.changecat("compact", "--start", start, "-o", db.stream, db.spool)
    assert "net effect" in db.refused("dump", "--application=*", db.stream)
    with pytest.raises(psycopg2.errors.InsufficientPrivilege):
        db.source(UNRECORDED, "intern")


def test_forged_and_replayed_messages_stay_messages(db):
    db.create_slot()
    db.create_slot("other", "test_decoding")
    insert(db, 1, "postgres")
    (genuine,) = [
        data.split("content:")[1]
        for (data,) in db.source("SELECT data FROM pg_logical_slot_get_changes('other', NULL, NULL)")
        if "prefix: pgrepack_fmt" in data
    ]
    forged = [genuine, genuine.replace("postgres", "staff"), "rpostgres", ""]
    emit = "; ".join(f"SELECT pg_logical_emit_message(true, 'pgrepack_fmt', '{text}')" for text in forged)
    db.source(emit, "intern")
    db.source(f"{UNRECORDED}; {emit}")
    stream = db.receive()
    assert actors(db, stream)[:3] == [{"role": "postgres"}, {"role": "intern"}, {}]
    assert [c["content"] for c in db.changes(stream) if c.get("prefix") == "pgrepack_fmt"] == forged * 2
    assert (db.pg.data / "pgrepack_fmt.secret").stat().st_mode & 0o777 == 0o600


def test_readers_and_empty_transactions_leave_no_trace(db):
    insert(db, 0)
    db.create_slot()
    assert db.source("SELECT count(*) FROM t; COMMIT; SELECT txid_current_if_assigned()") == [(None,)]
    loop = "FOR i IN 1..600 LOOP PERFORM FROM t FOR UPDATE; COMMIT; END LOOP"
    waiting = "BEGIN; INSERT INTO t VALUES (1); PREPARE TRANSACTION 'p'"
    db.pg.script("source", f"{waiting}; DO $$ BEGIN {loop}; CREATE TEMP TABLE x (); END $$; COMMIT PREPARED 'p'")
    stream = db.receive("-o", "operations=insert")
    assert actors(db, stream) == [{"role": "postgres", "application": "psql"}]


def test_statements_of_savepoints_procedures_and_prepared_transactions(db):
    db.source(
        """CREATE PROCEDURE twice() LANGUAGE plpgsql AS $$ BEGIN
                 INSERT INTO t VALUES (10); INSERT INTO t VALUES (11); COMMIT; INSERT INTO t VALUES (12); END $$"""
    )
    db.capture()
    large = "INSERT INTO t SELECT i, repeat(md5(i::text), 40) FROM generate_series(100, 12000) i;"
    db.pg.script(
        "source",
        f"""{STATEMENTS}; SET application_name = '';
            BEGIN; SELECT 1; SAVEPOINT s; SET ROLE staff; INSERT INTO t VALUES (1); ROLLBACK TO s;
            INSERT INTO t VALUES (2, '\x1b\x1e'); COMMIT;
            BEGIN; INSERT INTO t VALUES (3); PREPARE TRANSACTION 'lost'; ROLLBACK PREPARED 'lost';
            BEGIN; {large} PREPARE TRANSACTION 'p';
            CALL twice();
            SET pgrepack_fmt.statement_bytes = 64; INSERT INTO t VALUES (45, '{"é" * 99}');
            SET application_name = other; COMMIT PREPARED 'p';""",
    )
    texts = ["INSERT INTO t VALUES (2, '\x1b\\x1e');", "CALL twice();", "CALL twice();"]
    texts += [f"INSERT INTO t VALUES (45, '{'é' * 18}...", large]
    assert actors(db, db.capture()) == [{"role": "postgres", "statements": [text]} for text in texts]
    assert "\x1b" not in db.changecat("dump", "--op=insert", db.spool) + db.changecat(
        "info", "--transactions", db.spool
    )


def test_a_selection_has_no_statements(db):
    db.create_slot()
    db.create_slot("whole")
    db.source(f"{STATEMENTS}; INSERT INTO t VALUES (1, 'hidden')")
    assert actors(db, db.receive("-o", "exclude-columns=t.secret"))[0] == {"role": "postgres"}
    whole = db.receive(slot="whole", file=db.directory / "whole.chg")
    for selector, kept in (("--role=postgres", True), ("--table=t", False), ("--where=id=1", False)):
        db.changecat("filter", selector, "--force", "-o", db.stream, whole)
        assert ("statements" in actors(db, db.stream)[0]) == kept


def test_the_worker_and_read_spool(db):
    db.source("CREATE EXTENSION pgrepack_fmt")
    db.source("SELECT pgrepack_fmt.spool_start('w', snapshot => false)")
    query = f"{STATEMENTS}; SET application_name = job; SET ROLE staff; INSERT INTO t SELECT generate_series(1, 2000)"
    db.source(query)
    db.source("SELECT pgrepack_fmt.spool_cut('w')")
    assert (
        db.source(
            """SELECT DISTINCT op, role, acting_as, application, client, statements
                        FROM pgrepack_fmt.read_spool('w') WHERE op IN ('begin', 'insert') ORDER BY op"""
        )
        == [
            ("begin", "postgres", ["staff"], "job", None, [query]),
            ("insert", "postgres", ["staff"], "job", None, None),
        ]
    )


def test_the_secret_lasts_and_without_it_nothing_is_recorded(own_pair):
    db = own_pair(shared_preload_libraries="pgrepack_fmt")
    db.source("CREATE TABLE t (id int)")
    db.create_slot()
    db.create_slot("later")
    insert(db, 1, "postgres")
    db.pg.configure(shared_preload_libraries="")
    db.pg.control("restart")
    assert actors(db, db.receive())[0] == {"role": "postgres"}
    (db.pg.data / "pgrepack_fmt.secret").unlink()
    later = db.receive(slot="later", file=db.directory / "later.chg")
    assert actors(db, later)[0] == {} and "pgrepack_fmt" not in db.changecat("dump", later)
