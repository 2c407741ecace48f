"""Files that every later release must read alike, and the second reader's view of them."""

import gzip
import json
import resource
import shutil
import struct
import subprocess
import sys

import pytest

from tests.golden import make_format_2
from tests.harness import TOP

GOLDEN = TOP / "tests" / "golden" / "format-1"
GOOD = sorted(path for path in (GOLDEN / "good").iterdir() if path.suffix != ".gz")
WITH_OBJECTS = sorted(path for path in make_format_2.GOOD.glob("*") if path.suffix != ".gz")
BAD = {
    "empty": "empty",
    "foreign": "offset 0: this is not a change file",
    "flipped": "checksum does not match",
    "lost-frame": "found frame 3 where frame 2 should be",
    "cut-sealed": "cut short",
    "unknown-version": "format version 255",
    "unknown-flag": "needs a newer reader",
    "too-long": "the limit is",
    "bomb": "the limit is",
}


def expected_lines(path):
    return gzip.decompress(path.with_suffix(".json.gz").read_bytes())


@pytest.fixture(scope="module")
def second_reader(tmp_path_factory):
    generated = tmp_path_factory.mktemp("generated")
    subprocess.run(["protoc", "-I", TOP / "format", f"--python_out={generated}", "repack_change.proto"], check=True)
    command = [sys.executable, TOP / "examples" / "read_changes.py"]
    return lambda *files: subprocess.run([*command, *files], env={"PYTHONPATH": generated}, capture_output=True)


@pytest.mark.parametrize("path", GOOD, ids=lambda path: path.name)
def test_good_files(cluster, path):
    assert cluster.run("changecat", "dump", "--format=json", path) == expected_lines(path)


@pytest.mark.parametrize("path", WITH_OBJECTS, ids=lambda path: path.name)
def test_good_files_of_format_2(cluster, second_reader, path):
    assert cluster.run("changecat", "dump", "--format=json", make_format_2.EVERY_OP, path) == expected_lines(path)
    done = second_reader(*(sorted(path.glob("*.chg")) if path.is_dir() else [path]))
    expected, found = (
        [line for line in map(json.loads, text.splitlines()) if line["op"] not in ("begin", "commit", "schema")]
        for text in (expected_lines(path), done.stdout)
    )
    assert [line["op"] for line in found] == [line["op"] for line in expected], done.stderr
    for theirs, ours in zip(found, expected):
        if ours["op"] == "sequence":
            assert (theirs["new"]["name"], int(theirs["new"]["traits"]["value"])) == (ours["name"], ours["value"])
        for state in ("old", "new") if ours["op"] == "object" else ():
            assert theirs.get(state) == (ours.get(state) and {"table": ""} | ours[state])


def test_every_frame_of_format_2_says_so():
    """A reader of format 1 refuses a frame by its version."""
    content = (make_format_2.GOOD / "stream.chg").read_bytes()
    assert {frame[0] for frame in content.split(b"\xf5CHG")[1:]} == {2}


def stored_as(type_name):
    names = {"real": "float4", "double precision": "float8", "smallint": "int2", "bigint": "int8", "integer[]": "text"}
    return names.get(type_name, type_name.replace(" without time zone", "").replace(" with time zone", "tz"))


def as_stored(cursor, type_name, value):
    """A value that changecat printed, as the second reader gives it."""
    if value is None or type_name not in (
        "float4",
        "float8",
        "bytea",
        "uuid",
        "interval",
        "date",
        "time",
        "timestamp",
        "timestamptz",
    ):
        return (
            value
            if value is None or type_name == "numeric" or not type_name.startswith(("int", "bool"))
            else int(value)
        )
    cursor.execute(f"SELECT {type_name}send(%s)" if type_name[0] in "fb" else f"SELECT {type_name}_send(%s)", [value])
    sent = bytes(cursor.fetchone()[0])
    if type_name.startswith("float"):
        return struct.unpack(">f" if len(sent) == 4 else ">d", sent)[0]
    return sent.hex() if type_name in ("bytea", "uuid", "interval") else int.from_bytes(sent, "big", signed=True)


@pytest.mark.parametrize("path", GOOD, ids=lambda path: path.name)
def test_the_second_reader_agrees(cluster, second_reader, path):
    cursor, types, expected = cluster.connect("postgres").cursor(), {}, []
    for line in (json.loads(text, parse_int=str, parse_float=str) for text in expected_lines(path).splitlines()):
        if line["op"] == "schema":
            types[line["table"]] = {
                column["name"]: stored_as(column["type"]) for column in line["definition"]["columns"]
            }
        elif line["op"] not in ("begin", "commit"):
            change = {key: line[key] for key in ("op", "schema", "table", "prefix", "content") if key in line}
            for row in {"old", "new"} & set(line):
                change[row] = {name: as_stored(cursor, types[line["table"]][name], v) for name, v in line[row].items()}
            expected.append(change | {"xid": int(line["xid"])})
    done = second_reader(*(sorted(path.glob("*.chg")) if path.is_dir() else [path]))
    found = [line for line in map(json.loads, done.stdout.splitlines()) if line["op"] != "schema"]
    assert done.returncode == 0 and expected, done.stderr
    assert [json.dumps(line, sort_keys=True) for line in found] == [
        json.dumps(line, sort_keys=True) for line in expected
    ]


@pytest.mark.parametrize("name", BAD)
def test_bad_files_are_refused_under_a_memory_cap(second_reader, name):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (32 << 20, 32 << 20))

    path = GOLDEN / "bad" / f"{name}.chg"
    done = subprocess.run(["changecat", "verify", path], capture_output=True, text=True, preexec_fn=cap)
    assert done.returncode == 1 and BAD[name] in done.stderr.replace(str(path), "") and path.name in done.stderr
    assert second_reader(path).stderr.startswith(f"{path}: ".encode())


def test_a_dumped_target_goes_on_from_its_position(db):
    spool = shutil.copytree(GOLDEN / "good" / "spool", db.spool)
    db.pg.script("target", (GOLDEN / "target.sql").read_bytes())
    assert "applied 6 transactions" in db.apply("--sync-schema", spool)
    db.changecat("apply", "-dsource", "--sync-schema", GOLDEN / "good" / "pruned")
    db.assert_equal()
    assert db.target("SELECT id, price::text FROM sale ORDER BY id") == [(1, "1.50"), (3, "1.50")]
