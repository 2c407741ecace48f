"""Seeded migrations, whose oracle is equal rows and an equal pg_dump. `--seed N` repeats one."""

import contextlib
import time

from tests.harness.migrations import ROLES, STATEMENTS, Migrations

TRUST = ("--trust", ",".join(ROLES))
ALL = ("--sync-schema=all", *TRUST)


@contextlib.contextmanager
def migrations(db, seed):
    history = Migrations(db.pg, seed)
    try:
        yield history
    finally:
        history.close()
        print("\n".join(history.log))


def kill_on_the_way(db, pause):
    process = db.pg.spawn("changecat", "apply", "-dtarget", *ALL, db.spool)
    time.sleep(pause)
    process.kill()
    process.wait()


def test_random_migrations(db, seed):
    marks = []
    with migrations(db, seed) as history:
        history.play(150)
        for _ in range(4):
            db.capture()
            marks.append(db.lsn())
            kill_on_the_way(db, history.r.uniform(0.05, 0.4))
            db.apply(*ALL, db.spool)
            db.assert_same_schema()
            db.assert_equal()
            history.play(200 if len(marks) < 4 else 0)
    assert history.done["rows"] >= 60 and len(history.done) >= len(STATEMENTS) - 2, history.done

    db.new_database("target")
    db.pg.script("target", db.pg.run("changecat", "dump", "--format=sql", "--sync-schema=all", db.spool))
    db.assert_same_schema()
    db.assert_equal()

    for mark in marks[1::2]:
        db.changecat("prune", "--before", mark, db.spool)
        db.new_database("target")
        db.apply(*ALL, db.spool)
        db.assert_same_schema()
        db.assert_equal()


def test_random_migrations_at_the_level_of_tables(db, seed):
    with migrations(db, seed) as history:
        history.leave_out("EXTENSION", "citext", "RANGE ((")
        history.play(150)
        db.capture()
        history.play(500)
    db.capture()
    db.apply("--sync-schema", "--allow-drop", db.spool)
    db.assert_has_source_rows()
    db.new_database("target")
    db.apply("--sync-schema", db.spool)
    db.assert_has_source_rows()
