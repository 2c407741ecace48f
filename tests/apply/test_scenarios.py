"""Migrations as they are really done, each in a file of scenarios/, followed at each level."""

import re
from pathlib import Path

import pytest

from tests.harness.cluster import sections

SCENARIOS = sorted((Path(__file__).parent / "scenarios").glob("*.sql"))


class Scenario:
    def __init__(self, db, path):
        self.db, self.parts = db, {name: text.decode() for name, text in sections(path).items()}
        self.options = dict(re.findall(r"^-- ([a-z-]+): (.*)$", self.parts["head"], flags=re.M))
        extension = self.options.get("needs", "plpgsql")
        if db.pg.major < int(self.options.get("since", 0)):
            pytest.skip("the server is too old")
        if not db.source(f"SELECT FROM pg_available_extensions WHERE name = '{extension}'"):
            pytest.skip(f"the server lacks {extension}")
        if "icu" in self.parts["source"] and not db.source("SELECT FROM pg_collation WHERE collname ~ '-x-icu$'"):
            pytest.skip("the server lacks ICU")

    def play(self, database, part):
        return self.db.pg.script(database, self.parts.get(part, ""))

    def change(self):
        connection = self.db.pg.connect("source")
        with connection.cursor() as cursor:
            cursor.execute(f"BEGIN; {self.parts.get('open', '')}")
            self.play("source", "changes")
            cursor.execute("COMMIT")
        connection.close()


@pytest.mark.parametrize("path", SCENARIOS, ids=lambda path: path.stem)
def test_scenario(db, path, in_turn):
    scenario = Scenario(db, path)
    scenario.play("source", "source")
    db.capture()
    dumped = in_turn("clone", "plain")
    db.new_database("replica")
    scenario.play("replica", "extensions")
    for name in dumped:
        db.new_database(name)
        db.pg.script(name, db.pg.run("pg_dump", "--schema-only", "source"))
    db.apply("--sync-schema=all", db.spool)
    scenario.change()
    db.capture()

    # Into a copy that pg_dump made, an error is right too. A different row never is.
    for name in ("replica", *dumped):
        options = [] if name == "plain" else ["--sync-schema"]
        done = db.pg.attempt("changecat", "apply", "-d", name, *options, db.spool)
        if done.returncode == 0:
            db.assert_has_source_rows(name)
        else:
            assert done.returncode == 1 and (name != "replica" or "may-stop" in scenario.options), done.stderr.decode()
    if "rows-only" in scenario.options:
        return

    db.apply("--sync-schema=all", db.spool)
    db.changecat("prune", "--before=now", db.spool)
    db.new_database("pruned")
    db.changecat("apply", "-dpruned", "--sync-schema=all", db.spool)
    schema = "no-dump" not in scenario.options and db.pg.schema("source")
    for name in ("target", "pruned"):
        db.assert_equal(name)
        assert schema is False or db.pg.schema(name) == schema
    assert scenario.play("target", "check") == scenario.play("pruned", "check") == scenario.play("source", "check")
