"""dump --format debezium: the envelope, and each type's form."""

import base64
import json
import time
from hashlib import md5
from uuid import UUID

import pytest

PLACEHOLDER = "__debezium_unavailable_value"
FORMS = [
    ("bool", "t", True),
    ("int8", "-9223372036854775808", -(2**63)),
    ("oid", "4294967295", 2**32 - 1),
    ("float4", "0.1", 0.1),
    ("float8", "-Infinity", "-Infinity"),
    ("numeric(30, 2)", "1234567890123456789012345678.9", "1234567890123456789012345678.90"),
    ("numeric", "NaN", "NAN"),
    ("numeric", "-Infinity", "NEGATIVE_INFINITY"),
    ("money", "-1234.5", "-1234.50"),
    ("price", "1.5", "1.50"),
    ("char(3)", "é", "é  "),
    ("bytea", "\\x00ff10fe", "AP8Q/g=="),
    ("date", "1969-12-31", -1),
    ("date", "infinity", 2**31 - 1),
    ("time", "00:00:01.5", 1500000),
    ("time(3)", "00:00:01.5", 1500),
    ("timestamp", "2018-06-20 15:13:16.945104", 1529507596945104),
    ("timestamp(0)", "1969-12-31 23:59:59", -1000),
    ("timestamp", "-infinity", -9223372036832400000),
    ("timestamp", "294276-12-31 23:59:59", 9224318015999000000),
    ("timestamptz", "2018-06-20 15:13:16.9+02", "2018-06-20T13:13:16.900000Z"),
    ("timestamptz(0)", "12018-06-20 15:13:16+00", "+12018-06-20T15:13:16Z"),
    ("timestamptz(3)", "0044-03-15 12:00:00.25+00 BC", "-0043-03-15T12:00:00.250Z"),
    ("timestamptz", "infinity", "infinity"),
    ("timetz", "13:51:30.5+00", "13:51:30.5Z"),
    ("timetz", "13:51:30-02", "13:51:30-02:00"),
    ("timetz", "13:51:30+05:30", "13:51:30+05:30"),
    ("interval", "1 year 2 mons 3 days 04:05:06.78", "P1Y2M3DT4H5M6.78S"),
    ("interval", "-00:00:00.5", "P0Y0M0DT0H0M-0.5S"),
    ("uuid", "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    ("jsonb", '{"a":1.10}', '{"a": 1.10}'),
    ("bit(1)", "1", True),
    ("bit(10)", "1000000011", "AwI="),
    ('"bit"', "0010", "0010"),
    ("varbit", "0010", "0010"),
    ("point", "(1.5,NaN)", {"x": 1.5, "y": "NaN"}),
    ("mood", "so so", "so so"),
    ("int4range", "[1,3]", "[1,4)"),
    ("int[]", "{1,NULL}", [1, None]),
    ("int[]", "{{1},{2}}", [[1], [2]]),
    ("int[]", "[0:0]={1}", "[0:0]={1}"),
    ("text[]", '{"NULL","a,\\"é\\\\",""}', ["NULL", 'a,"é\\', ""]),
    ("mood[]", '{"so so"}', ["so so"]),
    ("money[]", "{1000}", ["1000.00"]),
    ("bytea[]", '{"\\\\x00"}', ["AA=="]),
    ("timestamptz[]", '{"2020-01-01 00:00+00"}', ["2020-01-01T00:00:00.000000Z"]),
    ("box[]", "{(1,1),(0,0);(2,2),(0,0)}", "{(1,1),(0,0);(2,2),(0,0)}"),
    ("date[]", "{}", []),
    ("hstore", 'a=>"b\\"", "c d"=>NULL', '{"a":"b\\"","c d":null}'),
]


def events(db, *arguments):
    return [json.loads(line) for line in db.changecat("dump", "--format=debezium", *arguments).splitlines()]


@pytest.mark.parametrize("encoding", ["UTF8", "LATIN1"])
def test_the_form_of_each_type(pairs, encoding):
    db = pairs(encoding)
    has_hstore = db.source("SELECT FROM pg_available_extensions WHERE name = 'hstore'")
    forms = FORMS if has_hstore else FORMS[:-1]
    db.source("CREATE TYPE mood AS ENUM ('so so'); CREATE DOMAIN price AS numeric(5, 2)")
    db.source("CREATE EXTENSION hstore" if has_hstore else "SELECT")
    db.source(f"CREATE TABLE t ({', '.join(f'c{i} {form[0]}' for i, form in enumerate(forms))})")
    insert = f"INSERT INTO t VALUES ({', '.join(f'$x${form[1]}$x$' for form in forms)}); INSERT INTO t DEFAULT VALUES"
    db.source(insert)
    db.capture()
    db.source(insert)
    rows = [list(event["after"].values()) for event in events(db, db.capture())]
    assert rows == [[form[2] for form in forms], [None] * len(forms)] * 2


def test_the_envelope(db):
    db.source("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1)")
    db.capture()
    xid = db.commit(
        """INSERT INTO t VALUES (2, 2); UPDATE t SET v = 3 WHERE id = 2; UPDATE t SET id = 4 WHERE id = 2;
           DELETE FROM t WHERE id = 1; SELECT pg_logical_emit_message(true, 'foo', 'bar')"""
    )
    db.source("ALTER TABLE t REPLICA IDENTITY FULL; UPDATE t SET v = NULL; ALTER TABLE t ALTER v TYPE text")
    db.source("TRUNCATE t")
    found = events(db, db.capture())
    assert [(event["op"], event["before"], event["after"]) for event in found] == [
        ("r", None, {"id": 1, "v": 1}),
        ("c", None, {"id": 2, "v": 2}),
        ("u", None, {"id": 2, "v": 3}),
        ("d", {"id": 2}, None),
        ("c", None, {"id": 4, "v": 3}),
        ("d", {"id": 1}, None),
        ("m", None, None),
        ("u", {"id": 4, "v": 3}, {"id": 4, "v": None}),
        ("t", None, None),
        ("c", None, {"id": 4, "v": None}),
        ("t", None, None),
    ]
    assert (found[3]["new_key"], found[4]["old_key"]) == ({"id": 4}, {"id": 2})
    assert found[6]["message"] == {"prefix": "foo", "content": "YmFy"}
    source = found[1]["source"]
    names = {"connector": "postgresql", "name": "source", "db": "source", "schema": "public", "table": "t"}
    assert source.items() >= (names | {"txId": xid, "snapshot": "false"}).items()
    assert time.time() - 60 < source["ts_ms"] / 1000 <= found[1]["ts_ms"] / 1000 <= time.time()
    assert (found[0]["source"]["snapshot"], found[0]["source"]["txId"]) == ("true", None)
    ids = [event["id"] for event in found]
    assert ids == sorted(set(ids))
    assert [event["id"] for event in events(db, "--start", f"0/{source['lsn']:X}", db.spool)] == ids[7:]


def test_unchanged_values_get_the_placeholder(db):
    db.source("CREATE TABLE t (id int PRIMARY KEY, t text, b bytea, n int[])")
    db.source("ALTER TABLE t ALTER t SET STORAGE EXTERNAL, ALTER b SET STORAGE EXTERNAL, ALTER n SET STORAGE EXTERNAL")
    db.source("INSERT INTO t SELECT 1, big, big::bytea, array_fill(1, '{9000}') FROM repeat('x', 9000) big")
    db.capture("--no-snapshot")
    db.source("UPDATE t SET id = id")
    [event] = events(db, db.capture())
    raw = PLACEHOLDER.encode()
    assert event["after"] == {"id": 1, "t": PLACEHOLDER, "b": base64.b64encode(raw).decode(), "n": list(raw)}


def test_the_placeholder_of_uuids_and_of_an_hstore_keeps_their_form(db):
    columns = {"u": ("uuid[]", "array_fill(gen_random_uuid(), '{900}')")}
    wanted = {"id": 1, "u": [str(UUID(bytes=md5(PLACEHOLDER.encode()).digest(), version=3))]}
    if db.source("SELECT FROM pg_available_extensions WHERE name = 'hstore'"):
        db.source("CREATE EXTENSION hstore")
        columns["h"] = ("hstore", "hstore('k', repeat('x', 9000))")
        wanted["h"] = f'{{"{PLACEHOLDER}":"{PLACEHOLDER}"}}'
    db.source("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    for name, (kind, value) in columns.items():
        db.source(f"ALTER TABLE t ADD {name} {kind}, ALTER {name} SET STORAGE EXTERNAL; UPDATE t SET {name} = {value}")
    db.capture("--no-snapshot")
    db.source("UPDATE t SET id = id")
    assert [event["after"] for event in events(db, db.capture())] == [wanted]


def test_a_drop_empties_only_its_own_table(db):
    db.source("CREATE TABLE t (id int PRIMARY KEY)")
    db.capture()
    db.source("ALTER TABLE t RENAME TO old; CREATE TABLE t (id int); INSERT INTO t VALUES (1); DROP TABLE old")
    assert [(e["op"], e["source"]["table"]) for e in events(db, db.capture())] == [("c", "t"), ("t", "old")]


def test_a_drop_under_a_former_name_spares_the_table_that_has_it_now(db):
    """Format 1 tells of a renamed schema only with a table's next row, or at the commit."""
    create = "CREATE SCHEMA s; CREATE TABLE s.t (id int PRIMARY KEY); INSERT INTO s.t VALUES ({})".format
    db.create_slot()
    db.source(create(1))
    db.source(f"ALTER SCHEMA s RENAME TO old; {create(2)}; DROP SCHEMA old CASCADE")
    db.source("CREATE TABLE s.u (id int); DROP TABLE s.t; ALTER TABLE s.u RENAME TO t; INSERT INTO s.t VALUES (3)")
    found = [(e["op"], e["after"]) for e in events(db, "--table=s.t", db.receive()) if e["op"] != "m"]
    assert found == [("c", {"id": 1}), ("c", {"id": 2}), ("t", None), ("c", {"id": 3})]


def test_what_events_cannot_tell_is_refused(db):
    db.source("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1), (2, 2)")
    db.capture()
    start = db.lsn()
    xid = db.commit(
        "UPDATE t SET id = 3 WHERE id = 1; UPDATE t SET id = 1 WHERE id = 2; UPDATE t SET id = 2 WHERE id = 3"
    )
    db.changecat("compact", "--start", start, "-o", db.directory / "net.chg", db.capture())
    db.changecat("undo", "--xid", xid, "-o", db.directory / "patch.chg", db.spool)
    assert "all at once" in db.refused("dump", "--format=debezium", db.directory / "net.chg")
    assert "patch" in db.refused("dump", "--format=debezium", db.directory / "patch.chg")
