"""dump, info, the selectors and the command line itself."""

import json
import os
import pty
import re
import subprocess

import pytest

from tests.harness.cluster import wait_for
from tests.harness.histories import History


@pytest.fixture
def shop(db):
    db.source(
        """CREATE TABLE orders (id int PRIMARY KEY, price numeric, note char(6), ok bool, ref uuid);
           CREATE SCHEMA other; CREATE TABLE other."Orders" (id int PRIMARY KEY);
           CREATE TABLE sale (id int PRIMARY KEY) PARTITION BY RANGE (id);
           CREATE TABLE sale1 PARTITION OF sale DEFAULT"""
    )
    db.capture("--no-snapshot")
    db.marks = []
    for statement in (
        (
            "INSERT INTO orders VALUES (7, 1.50, 'a', true, md5('')::uuid), (8, "
            "12345678901234567890.123456789, NULL, false, NULL)"
        ),
        'UPDATE orders SET id = 9 WHERE id = 7; INSERT INTO other."Orders" VALUES (1)',
        "INSERT INTO sale SELECT generate_series(1, 5); DELETE FROM orders WHERE id = 8",
    ):
        db.marks.append((db.lsn(), db.now(), db.commit(statement)))
        db.capture()
    return db


def brief(changes):
    return " ".join(f"{change['op'][0]}:{change['table']}" for change in changes)


@pytest.mark.parametrize(
    "options, expected",
    [
        (["--table", "orders"], "i:orders i:orders u:orders d:orders"),
        (["-t", "PUBLIC.ORDERS", "--op", "Update, delete"], "u:orders d:orders"),
        (["--table", 'other."Orders"'], "i:Orders"),
        (["--table", "other.*,sale", "--exclude-table", "sale1"], "i:Orders"),
        (["--table", "sale", "--where", "id = 2"], "i:sale1"),
        (["--where", "id=7", "-t", "orders"], "i:orders u:orders"),
        (["--where", "price=1.5", "--where", "note='a'", "--op=insert"], "i:orders"),
        (["--where", "ok=False"], "i:orders"),
        (["--where", "note=null"], "i:orders"),
        (["--where", "ref=D41D8CD98F00B204E9800998ECF8427E", "--op=insert"], "i:orders"),
    ],
)
def test_selectors(shop, options, expected):
    assert brief(shop.changes(*options, shop.spool)) == expected


def test_bounds_and_xids(shop):
    (_, _, _), (lsn, time, xid), (later_lsn, later_time, _) = shop.marks
    local = shop.source(f"SELECT ('{time}'::timestamptz AT TIME ZONE 'Asia/Tokyo')::text")[0][0]
    for options in (
        ["--xid", xid],
        ["--start", lsn.lower(), "--end", later_lsn],
        ["--start", time, "--end", later_time.replace(" ", "T").replace("+00", "Z")],
    ):
        assert brief(shop.changes(*options, shop.spool)) == "u:orders i:Orders"
        assert shop.lines("info", *options, shop.spool)[0]["transactions"] == 1
        assert "1 transaction," in shop.changecat("verify", *options, shop.spool)
    assert shop.changecat("dump", "--start", local, shop.spool, TZ="Asia/Tokyo").count("BEGIN") == 2


def test_footers_spare_reading(shop):
    last = shop.batches()[-1]
    block = next(frame for frame in shop.lines("info", "--frames", last) if frame["kind"] == "block")
    damaged = bytearray(last.read_bytes())
    damaged[block["offset"] + 30] ^= 1
    last.write_bytes(damaged)
    assert shop.lines("info", shop.spool)[0]["transactions"] == 3
    assert brief(shop.changes("--table", "other.*", shop.spool)) == "i:Orders"
    assert "checksum" in shop.refused("verify", shop.spool)


def test_text_and_json(shop):
    text = shop.changecat(shop.spool)
    assert "INSERT   public.orders  id=7 price=1.50 note='a     ' ok=true" in text
    assert re.search(r"UPDATE   public.orders +id=7->9 ", text) and "\x1b" not in text
    assert '"price":12345678901234567890.123456789' in shop.changecat("--format=JSON", shop.spool)


def test_colour_on_a_terminal(shop):
    leader, follower = pty.openpty()
    shop.pg.spawn("changecat", shop.spool, stdout=follower).wait()
    assert b"\x1b[32mINSERT" in os.read(leader, 9999)


def test_info(shop):
    [summary] = shop.lines("info", shop.spool)
    orders = next(table for table in summary["tables"] if table["table"] == "orders")
    assert (summary["files"], orders["inserts"], orders["updates"], orders["deletes"]) == (3, 2, 1, 1)
    assert [summary] == shop.lines("info", "--exclude-table=none", shop.spool)
    assert re.search(r"public.sale1 +5 +0", shop.changecat("info", shop.spool))
    xids = [xid for *_, xid in shop.marks]
    assert [line["xid"] for line in shop.lines("info", "--transactions", shop.spool)] == xids
    assert [line["xid"] for line in shop.lines("info", "--transactions", "--sort=changes", "-n1", shop.spool)] == xids[
        2:
    ]
    assert "public.orders: 2 inserts" in shop.changecat("info", "--transactions", "--sort=size", shop.spool)
    assert "footer" in shop.changecat("info", "--frames", shop.spool)


def test_a_name_that_matches_nothing_is_reported(shop):
    assert 'no table in the input matches "ordres"' in shop.said("--table", "ordres", shop.spool)
    assert 'no column in the input matches "idd"' in shop.said("--where", "idd=1", shop.spool)


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["dump"], "no input"),
        (["dump", "--format=xml", "x"], "text|json|wal2json|sql"),
        (["dump", "--op=upsert", "x"], "Valid operations"),
        (["dump", "--start=01/02/2027", "x"], "ambiguous"),
        (["dump", "--table=a.b.c", "x"], "[SCHEMA.]TABLE"),
        (["dump", "--table=my table", "x"], "double quotes"),
        (["dump", "--nonsense=secret", "x"], "no option --nonsense\n"),
        (["aply", "-d", "x"], "neither a command nor a file"),
        (["apply", "x"], "needs --dbname"),
        (["apply", "-dx", "--map=a", "/dev/null"], "FROM=TO"),
        (["capture", "-Dx", "--no-snapshot"], "needs --create-slot"),
        (["capture", "-Dx", "--slot=My-Slot"], "lower-case"),
        (["undo", "-ox", "y"], "what to undo"),
    ],
)
def test_wrong_usage(db, arguments, words):
    assert words in db.refused(*arguments, status=2)


def test_help_and_version(db):
    commands = re.findall(r"^  (\w+) +[A-Z]", db.changecat("--help"), flags=re.M)
    assert len(commands) == 17
    for command in commands:
        assert "Examples:\n  changecat" in db.changecat(command, "--help")
        assert f".SS changecat {command}" in db.changecat("--print-manual")
    valid = db.refused("dump", "--op=upsert", "-", status=2).split("Valid operations are ")[1].split(".")[0]
    assert valid.replace(" and ", " or ") in " ".join(db.changecat("dump", "--help").split())
    assert "format versions 1 to 2" in db.changecat("--version")
    completing = (
        db.changecat("--print-completion")
        + '\nCOMP_WORDS=(changecat apply --on-conflict sk) COMP_CWORD=3; _changecat; echo "$COMPREPLY"'
    )
    assert db.pg.run("bash", "-c", completing) == b"skip\n"


def test_a_full_output_is_an_error(shop):
    with open("/dev/full", "wb") as full:
        assert shop.pg.spawn("changecat", shop.spool, stdout=full).wait() == 3


def test_follow_tails_a_live_spool(shop):
    shop.start_capture("--seal-size=1")
    tail = shop.pg.spawn(
        "changecat", "--follow", "--format=json", "--start", shop.lsn(), shop.spool, stdout=subprocess.PIPE
    )
    for number in range(100, 105):
        shop.source(f"INSERT INTO sale VALUES ({number})")
        line = wait_for(lambda: json.loads(tail.stdout.readline()).get("new"), pause=0)
        assert line == {"id": number}


WAL2JSON_OPTIONS = ["xids=1", "timestamp=1", "origin=1", "pk=1", "not-null=1", "column-positions=1", "transaction=0"]


@pytest.mark.parametrize("options", [[], WAL2JSON_OPTIONS, ["schemas=0", "types=off"], ["domain-data-type=1"]])
def test_wal2json_lines_equal_the_plugin(db, seed, options):
    if not (db.pg.bin.parent / "lib" / "wal2json.so").exists():
        pytest.skip("this server has no wal2json")
    history = History(seed)
    db.source(history.create() + 'CREATE DOMAIN pct AS int; CREATE TABLE d (id pct PRIMARY KEY, b bpchar, c "char"[])')
    db.create_slot()
    db.create_slot("theirs", "wal2json")
    history.play(db.pg.connect("source"), 60)
    db.source("INSERT INTO d VALUES (1, 'x', '{y}'); SELECT pg_logical_emit_message(true, 'p', 'inside')")
    db.source("SELECT pg_logical_emit_message(false, 'p', 'outside')")
    chosen = [word for option in options for word in ("-o", f"include-{option}")]
    ours = db.changecat("--format=wal2json", *chosen, db.receive())
    theirs = db.receive("-o", "format-version=2", *chosen, slot="theirs", file=db.directory / "theirs").read_text()

    def comparable(text):
        """Without the documented differences: NaN, type names, empty transactions, parents."""
        text = re.sub(r'"value":"(NaN|-?Infinity)"', '"value":null', text)
        text = text.replace('"type":"public.', '"type":"')
        parents = {f'"table":"{table.name}"' for table in history.tables if table.kind == "partitioned"}
        lines = [
            line for line in text.split("\n") if not any(parent in line for parent in parents) and '"flush"' not in line
        ]
        return "\n".join(lines).replace('{"action":"B"}\n{"action":"C"}\n', "").split("\n")

    for our_line, their_line in zip(comparable(ours), comparable(theirs), strict=True):
        if our_line != their_line:
            # The one other difference: a TOASTed value that we filled in from the old row.
            our_change, their_change = (json.loads(line, parse_float=str) for line in (our_line, their_line))
            old = {column["name"]: column["value"] for column in our_change["identity"]}
            filled = [column for column in our_change["columns"] if column not in their_change["columns"]]
            assert filled and all(
                column["value"] == old[column["name"]] and len(column["value"]) > 500 for column in filled
            )
            our_change["columns"] = [column for column in our_change["columns"] if column not in filled]
            assert our_change == their_change


@pytest.mark.parametrize("unwrap", [0, 1])
def test_wal2json_differs_in_zones_and_nested_domains(db, unwrap):
    if not (db.pg.bin.parent / "lib" / "wal2json.so").exists():
        pytest.skip("this server has no wal2json")
    db.source(
        """ALTER DATABASE source SET timezone = 'Asia/Tokyo';
           CREATE DOMAIN once AS numeric(5,2); CREATE DOMAIN twice AS once; CREATE DOMAIN list AS varchar(3)[];
           CREATE DOMAIN flag AS bool; CREATE DOMAIN bin AS bytea;
           CREATE TABLE t (at timestamptz, once once PRIMARY KEY, twice twice, many once[],
                           list list, flag flag, bin bin)"""
    )
    db.create_slot()
    db.create_slot("theirs", "wal2json")
    db.source("INSERT INTO t VALUES ('2027-01-02 14:05+00', 1, 2, '{3}', '{a}', true, 'x')")
    chosen = ["-o", f"include-domain-data-type={unwrap}", "-o", "include-timestamp=1", "-o", "include-pk=1"]
    ours = db.changecat("--format=wal2json", *chosen, db.receive())
    theirs = db.receive("-o", "format-version=2", *chosen, slot="theirs", file=db.directory / "theirs").read_text()
    ours, theirs = (json.loads(text.replace('"type":"public.', '"type":"').split("\n")[1]) for text in (ours, theirs))

    # Files know neither the zone of wal2json's session, nor the domains between a column's type and its base.
    assert (ours.pop("timestamp")[-3:], theirs.pop("timestamp")[-3:]) == ("+00", "+09")
    assert [line["columns"][0].pop("value") for line in (ours, theirs)] == [
        "2027-01-02 14:05:00+00",
        "2027-01-02 23:05:00+09",
    ]
    assert [line["columns"][2].pop("type") for line in (ours, theirs)] == (
        ["numeric(5,2)", "once"] if unwrap else ["twice", "twice"]
    )
    assert ours == theirs
