"""How dump shows objects and samples."""

import pytest


def schema_lines(db, *options):
    lines = db.changecat("dump", "--op=schema", *options, db.capture()).splitlines()
    return [" ".join(line.split()) for line in lines if not line.startswith(("BEGIN", "COMMIT"))]


@pytest.mark.parametrize(
    "ddl, expected",
    [
        ("DROP INDEX i", ["OBJECT index public.i on t dropped: USING btree (v)"]),
        ("CREATE UNIQUE INDEX u ON t (v)", ["OBJECT index public.u on t created: UNIQUE USING btree (v)"]),
        ("ALTER TABLE t ALTER v SET DEFAULT 2", ["OBJECT table public.t column v default 1 -> 2"]),
        ("ALTER TABLE t RENAME v TO w", ["SCHEMA public.t renamed column v to w"]),
        ("ALTER TABLE t ENABLE ROW LEVEL SECURITY", ["OBJECT table public.t now row security"]),
        ("ALTER TYPE mood RENAME VALUE 'low' TO 'sad'", ["OBJECT enum public.mood renamed label 'low' to 'sad'"]),
        (
            "DROP TABLE t",
            ["OBJECT index public.i on t dropped: USING btree (v)", "OBJECT table public.t dropped: (v integer)"],
        ),
    ],
)
def test_a_change_is_one_line(db, ddl, expected):
    db.source("CREATE TYPE mood AS ENUM ('low'); CREATE TABLE t (v int DEFAULT 1); CREATE INDEX i ON t (v)")
    db.capture("--no-snapshot")
    db.source(ddl)
    assert sorted(schema_lines(db)) == expected
    assert db.changecat("dump", db.spool).count("table public.t  dropped") == 0


def test_only_those_who_ask_get_new_lines(db):
    db.source("CREATE TABLE t (id serial); INSERT INTO t DEFAULT VALUES")
    assert "OBJECT sequence public.t_id_seq" in "\n".join(schema_lines(db))
    assert "SAMPLE   sequence public.t_id_seq  at 1" in db.changecat("dump", db.spool)
    for options, new in [([], set()), (["--op=schema"], set()), (["--op=schema,sequence"], {"sequence"})]:
        assert {line["op"] for line in db.lines("dump", *options, db.spool)} & {"object", "sequence"} == new
    assert "t_id_seq" not in db.changecat("dump", "--format=wal2json", "--op=object,sequence", db.spool)
    assert "format        2" in db.changecat("info", db.spool)


@pytest.mark.parametrize("encoding", ["UTF8", "LATIN1", "SQL_ASCII"])
def test_objects_are_safe_in_a_terminal(pairs, encoding):
    db = pairs(encoding)
    db.capture()
    db.pg.script(
        "source",
        """CREATE VIEW "v\x1b[2J" AS SELECT '\x1b]0;\u009b' AS "c\n"; COMMENT ON VIEW "v\x1b[2J" IS 'plain';
           COMMENT ON VIEW "v\x1b[2J" IS '\x07é'; CREATE TYPE e AS ENUM ('\x1b'); ALTER TYPE e ADD VALUE '\r'""",
    )
    text = db.changecat("dump", db.capture())
    assert text.count("OBJECT   view") == 3 and text.replace("\n", "").isprintable()
