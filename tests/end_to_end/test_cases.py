"""Each file in cases/ by each route. Its sections are both, source, changes and target; its head may name an
encoding, an oldest server (since), and a refusal that is the right result."""

import re

import pytest

from tests.harness import TOP
from tests.harness.cluster import CommandFailed, sections

CASES = sorted((TOP / "tests" / "cases").glob("*.sql"))


def stream(db):
    db.create_slot()
    yield
    db.changecat("verify", db.receive())
    db.changecat("apply", "-dtarget", db.stream)


def ordered(db):
    db.create_slot()
    yield
    db.changecat("apply", "-dtarget", "--ordered", "-", stdin=b"".join(db.messages()))


def script(db):
    db.create_slot()
    yield
    db.pg.script("target", db.pg.run("changecat", "dump", "--format=sql", db.receive()))


def capture(db):
    db.capture("--no-snapshot")
    yield
    db.changecat("verify", db.capture())
    db.changecat("apply", "-dtarget", db.spool)


def compact(db):
    db.create_slot()
    yield
    db.changecat("compact", "-o", db.directory / "net.chg", db.receive())
    db.changecat("apply", "-dtarget", db.directory / "net.chg")


def worker(db):
    db.source("CREATE EXTENSION pgrepack_fmt")
    [(directory,)] = db.source("SELECT pgrepack_fmt.spool_start('s', snapshot => false)")
    yield
    db.source("SELECT pgrepack_fmt.spool_cut('s')")
    db.changecat("apply", "-dtarget", directory)


class Case:
    def __init__(self, pairs, path):
        self.parts = sections(path)
        self.options = dict(re.findall(r"^-- (since|encoding|refusal): (.*)$", self.parts["head"].decode(), flags=re.M))
        self.db = pairs(self.options.get("encoding", "UTF8"))
        if self.db.pg.major < int(self.options.get("since", 0)):
            pytest.skip("needs a newer server")

    def play(self, database, *names):
        self.db.pg.script(database, b"".join(self.parts.get(name, b"") for name in names))


def refuses(path):
    return b"\n-- refusal:" in path.read_bytes()


def routes():
    for route in (stream, ordered, script, capture, compact, worker):
        # A script cannot notice that a row is missing.
        for path in CASES:
            if not (route is script and refuses(path)):
                yield pytest.param(route, path, id=f"{route.__name__}-{path.stem}")


@pytest.mark.parametrize("route, path", routes())
def test_replay(pairs, route, path):
    case = Case(pairs, path)
    case.play("source", "both", "source")
    case.play("target", "both", "target")
    before = case.db.pg.contents("target")
    steps = route(case.db)
    next(steps)
    case.play("source", "changes")
    if refuses(path):
        with pytest.raises(CommandFailed, match=case.options["refusal"]):
            next(steps, None)
        assert case.db.pg.contents("target") == before
    else:
        next(steps, None)
        case.db.assert_equal()


@pytest.mark.parametrize("path", [path for path in CASES if not refuses(path)], ids=lambda path: path.stem)
def test_snapshots_and_empty_targets(pairs, path):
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
    for spool in (db.directory / "late", by_worker):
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
    db.changecat("compact", "-o", db.directory / "net.chg", db.spool)
    for source in (db.spool, db.directory / "net.chg"):
        db.new_database("target")
        db.apply("--sync-schema", "--allow-drop", source)
        db.assert_equal()
    db.new_database("target")
    db.pg.script("target", db.pg.run("changecat", "dump", "--format=sql", "--sync-schema", db.spool))
    db.assert_has_source_rows()
