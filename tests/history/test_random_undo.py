"""A history with foreign keys and migrations, one mistake, more history, and undo."""

import contextlib
import itertools
import random

import psycopg2

SCHEMA = """
    CREATE TYPE mood AS ENUM ('a', 'b');
    CREATE TABLE t0 (id int PRIMARY KEY, up int REFERENCES t0 ON DELETE SET NULL, c0 int, c1 text, c2 mood);
    CREATE TABLE t1 (id int PRIMARY KEY, up int REFERENCES t0 ON DELETE CASCADE, c0 int, c1 text, c2 mood);
    CREATE TABLE t2 (id int PRIMARY KEY, up int REFERENCES t1 ON DELETE CASCADE, c0 int UNIQUE DEFERRABLE, c2 mood[]);
    INSERT INTO t0 SELECT i, nullif(i / 2, 0), i, i, 'a' FROM generate_series(1, 8) i;
    INSERT INTO t1 SELECT i, i % 8 + 1, i, i, 'b' FROM generate_series(1, 12) i;
    INSERT INTO t2 SELECT i, i % 12 + 1, i, '{a,b}' FROM generate_series(1, 16) i"""
REVALIDATE = """SELECT format('ALTER TABLE %s ADD %s', conrelid::regclass, pg_get_constraintdef(oid))
                FROM pg_constraint WHERE contype IN ('f', 'u') AND connamespace = 'public'::regnamespace"""


class Author:
    """Writes statements for the source as it is. They name their rows, so they mean the same on the twin."""

    def __init__(self, db, generator):
        self.db, self.random, self.tables, self.numbers = db, generator, ["t0", "t1", "t2"], itertools.count(100)

    def columns(self, table):
        return self.db.source(
            f"""SELECT attname, atttypid::regtype::text FROM pg_attribute WHERE attrelid = '{table}'::regclass
                AND attnum > 2 AND NOT attisdropped ORDER BY attnum"""
        )

    def some_ids(self, table, most):
        ids = [str(id) for (id,) in self.db.source(f"SELECT id FROM {table} ORDER BY id")]
        return ", ".join(self.random.sample(ids, min(len(ids), self.random.randint(1, most)))) or "NULL"

    def label(self):
        return self.random.choice(self.db.source("SELECT unnest(enum_range(NULL::mood))"))[0]

    def change(self, most, sets_labels=False):
        place = self.random.randrange(3)
        table, parent = self.tables[place], self.some_ids(self.tables[max(place - 1, 0)], 1)
        rows = f"WHERE id IN ({self.some_ids(table, most)})"
        choices = [
            f"INSERT INTO {table} VALUES ({next(self.numbers)}, {parent})",
            f"DELETE FROM {table} {rows}",
            f"UPDATE {table} SET up = {parent} {rows}" if sets_labels else "SELECT",
        ]
        for name, kind in self.columns(table):
            # A later update to the value that the mistake wrote would leave no trace.
            if "mood" not in kind:
                choices.append(f"UPDATE {table} SET {name} = id + {next(self.numbers) * 1000} {rows}")
            elif sets_labels:
                choices.append(
                    f"UPDATE {table} SET {name} = '{f'{{{self.label()}}}' if '[' in kind else self.label()}'"
                )
        return self.random.choice(choices)

    def migration(self):
        place, fresh = self.random.randrange(3), f"n{next(self.numbers)}"
        table = self.tables[place]
        choices = [
            f"ALTER TABLE {table} RENAME TO {fresh}",
            f"ALTER TABLE {table} ADD {fresh} int DEFAULT 7; ALTER TABLE {table} ALTER {fresh} DROP DEFAULT",
            f"ALTER TABLE {table} ADD {fresh} mood DEFAULT '{self.label()}'",
            f"ALTER TYPE mood RENAME VALUE '{self.label()}' TO '{fresh}'",
            f"VACUUM FULL {table}",
        ]
        for name, kind in self.random.sample(self.columns(table), min(1, len(self.columns(table)))):
            choices += [
                f"ALTER TABLE {table} RENAME {name} TO {fresh}; ALTER TABLE {table} ADD {name} text",
                f"ALTER TABLE {table} DROP {name}",
                f"ALTER TABLE {table} ALTER {name} TYPE int USING -{name}" if kind == "integer" else "SELECT",
            ]
        choice = self.random.choice(choices)
        self.tables[place] = fresh if choice == choices[0] else table
        return choice

    def mistake(self):
        while True:
            with contextlib.suppress(psycopg2.IntegrityError):
                return self.db.commit("; ".join(self.change(4, True) for _ in range(self.random.randint(1, 3))))

    def live_on(self, steps, **options):
        for _ in range(steps):
            statement = self.migration() if self.random.random() < 0.5 else self.change(1, **options)
            self.db.source(statement)
            try:
                self.db.target(statement)
            except psycopg2.IntegrityError:
                pass  # it rests on the mistake, so undo must refuse


def test_undo_gives_the_twin_or_changes_nothing(db, seed, long):
    author, undone = Author(db, random.Random(seed)), 0
    db.both(SCHEMA)
    db.capture()
    for _ in range(30 if long else 8):
        author.live_on(2, sets_labels=True)
        xid = author.mistake()
        author.live_on(3)
        before = db.pg.contents("source")
        triggers = ["--fire-triggers"] * author.random.randrange(2)
        for command in (
            ("undo", "--force", "--xid", xid, "-o", db.stream, db.capture()),
            ("apply", "-dsource", *triggers, db.stream),
        ):
            if status := db.pg.attempt("changecat", *command).returncode:
                break
        assert status in (0, 1) and db.pg.contents("source") == (before if status else db.pg.contents("target"))
        db.source("BEGIN; " + "; ".join(statement for (statement,) in db.source(REVALIDATE)) + "; ROLLBACK")
        undone += not status
        if status:
            db.await_idle_slots()
            db.new_database("target", template="source")
    assert undone > 0
