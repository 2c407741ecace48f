"""Each file in cases/ by each route. Its sections are both, source, changes and target; its head may name an
encoding, an oldest server (since), and a refusal that is the right result."""

import re

import pytest

from tests.harness import TOP
from tests.harness.cluster import CommandFailed, sections

CASES = sorted((TOP / "tests" / "cases").glob("*.sql"))


def stream(db):
    db.changecat("verify", db.stream)
    db.changecat("apply", "-dtarget", db.stream)


def ordered(db):
    db.changecat("apply", "-dtarget", "--ordered", "-", stdin=b"".join(db.messages("queried")))


def script(db):
    db.pg.script("target", db.pg.run("changecat", "dump", "--format=sql", db.stream))


def capture(db):
    db.changecat("verify", db.capture())
    db.changecat("apply", "-dtarget", db.spool)


def compact(db):
    db.changecat("compact", "-o", db.directory / "net.chg", db.stream)
    db.changecat("apply", "-dtarget", db.directory / "net.chg")


def worker(db):
    db.source("SELECT pgrepack_fmt.spool_cut('s')")
    db.changecat("apply", "-dtarget", db.pg.data / "pgrepack_fmt" / "s")


class Case:
    def __init__(self, pairs, path):
        self.parts = sections(path)
        self.options = dict(re.findall(r"^-- (since|encoding|refusal): (.*)$", self.parts["head"].decode(), flags=re.M))
        self.db = pairs(self.options.get("encoding", "UTF8"))
        if self.db.pg.major < int(self.options.get("since", 0)):
            pytest.skip("needs a newer server")

    def play(self, database, *names):
        self.db.pg.script(database, b"".join(self.parts.get(name, b"") for name in names))

    def replay(self, *routes):
        """Each route into a target of its own."""
        expected = None if "refusal" in self.options else self.db.pg.contents("source")
        for route in routes:
            if route is not routes[0]:
                self.db.new_database("target")
            self.play("target", "both", "target")
            if "refusal" in self.options:
                expected = self.db.pg.contents("target")
                with pytest.raises(CommandFailed, match=self.options["refusal"]):
                    route(self.db)
            else:
                route(self.db)
            assert self.db.pg.contents("target") == expected, route.__name__


def refuses(path):
    return b"\n-- refusal:" in path.read_bytes()


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_replay_without_the_extension(pairs, path, in_turn):
    case = Case(pairs, path)
    case.play("source", "both", "source")
    case.db.create_slot("received")
    case.db.create_slot("queried")
    case.db.capture("--no-snapshot")
    case.play("source", "changes")
    case.db.receive(slot="received")

    # A script cannot notice that a row is missing.
    case.replay(capture, *in_turn(stream, ordered), *([compact] if refuses(path) else in_turn(compact, script)))


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_replay_by_the_worker(pairs, path):
    case = Case(pairs, path)
    case.play("source", "both", "source")
    case.db.source("CREATE EXTENSION pgrepack_fmt")
    case.db.source("SELECT pgrepack_fmt.spool_start('s', snapshot => false)")
    case.play("source", "changes")
    case.replay(worker)


@pytest.mark.parametrize("path", [path for path in CASES if not refuses(path)], ids=lambda path: path.stem)
def test_snapshots_and_empty_targets(pairs, path, in_turn):
    case = Case(pairs, path)
    db = case.db
    case.play("source", "both", "source")
    db.capture()
    case.play("source", "changes")
    db.capture()

    # The final state, by both kinds of snapshot, into a copy of the schema.
    schema = db.pg.run("pg_dump", "--schema-only", "-E", db.target_encoding, "source")
    db.changecat("capture", "-dsource", "-Slate", "--create-slot", "-Enow", "-D", db.directory / "late")
    db.source("CREATE EXTENSION pgrepack_fmt")
    [(by_worker,)] = db.source("SELECT pgrepack_fmt.spool_start('w')")
    db.source("SELECT pgrepack_fmt.spool_stop('w')")
    for spool in in_turn(db.directory / "late", by_worker):
        db.new_database("target")
        db.pg.script("target", schema)
        db.apply(spool)
        db.assert_equal()

    # Capture describes tables by SQL, and the plugin from inside the server.
    def definitions(spool):
        found = {line["definition"]["oid"]: line for line in db.lines("dump", spool) if line["op"] == "schema"}
        for line in found.values():
            for column in line["definition"]["columns"]:
                column.pop("added_value", None)
        return found

    assert definitions(db.directory / "late") == definitions(by_worker)
    if re.search(rb"CREATE (EXTENSION|DOMAIN)", path.read_bytes()):
        return

    # The whole history into an empty database, in three ways.
    for way in in_turn("spool", "net", "script"):
        db.new_database("target")
        if way == "script":
            db.pg.script("target", db.pg.run("changecat", "dump", "--format=sql", "--sync-schema", db.spool))
            db.assert_has_source_rows()
            continue
        if way == "net":
            db.changecat("compact", "-o", db.directory / "net.chg", db.spool)
        db.apply("--sync-schema", "--allow-drop", db.directory / "net.chg" if way == "net" else db.spool)
        db.assert_equal()
