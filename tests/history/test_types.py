"""Rows that are folded across changes of their types read as the server prints them."""

import random

import pytest

LABELS = ["a", "b", "NULL", "null", "", "x y", 'q"q', "b\\s", "(p)", "[r]", "{c}", "c,d", "it's", "é", "t\tb", "empty"]


def literal(text):
    return "'" + text.replace("'", "''") + "'"


def folded(db, *options):
    db.changecat("compact", "--force", *options, "-o", db.stream, db.capture())
    tables = {}
    for change in db.changes(db.stream):
        rows = tables.setdefault(change["table"], [])
        rows += [tuple(value and str(value) for value in change["new"].values())] if "new" in change else []
    return {name: sorted(rows, key=repr) for name, rows in tables.items()}


def printed(db, table):
    names = db.source(f"SELECT attname FROM pg_attribute WHERE attrelid = '{table}'::regclass AND attnum > 0"
                      " AND NOT attisdropped ORDER BY attnum")  # fmt: skip
    return sorted(db.source(f"SELECT {', '.join(f'{name}::text' for (name,) in names)} FROM {table}"), key=repr)


class Types:
    """A random tower of types, with values and changes for it."""

    def __init__(self, db, seed):
        self.db, self.r, self.count = db, random.Random(seed), 0
        self.forms = {"text": ("text", None)}
        self.labels = self.r.sample(LABELS, 6)
        db.source(f"CREATE TYPE e AS ENUM ({', '.join(map(literal, self.labels))})")
        self.forms["e"] = ("enum", None)
        for form in ["TYPE", "TABLE", "domain", "range", "TYPE", "domain", "range", "TABLE"]:
            self.create(form)

    def fresh(self):
        self.count += 1
        return f"n{self.count}"

    def pick(self, before=None):
        names = list(self.forms)
        name = self.r.choice(names[: names.index(before)] if before else names[1:])
        return name + "[]" * (self.r.random() < 0.3)

    def create(self, form):
        name, inner = self.fresh(), self.pick()
        if form == "domain":
            self.db.source(f"CREATE DOMAIN {name} AS {inner}")
        elif form == "range":
            inner = self.r.choice(["e", "e[]"])
            self.db.source(f"CREATE TYPE {name} AS RANGE (subtype = {inner}, multirange_type_name = {name}m)")
            self.forms[f"{name}m"] = ("multirange", name)
        else:
            inner = {self.fresh(): kind for kind in (inner, "text", self.pick())}
            columns = ", ".join(f"{column} {kind}" for column, kind in inner.items())
            self.db.source(f"CREATE {form} {name} {'AS' * (form == 'TYPE')} ({columns})")
        self.forms[name] = (form, inner)

    def value(self, name, nulls=0.1):
        if self.r.random() < nulls:
            return f"NULL::{name}"
        if name.endswith("[]"):
            items = ", ".join(self.value(name[:-2]) for _ in range(self.r.randrange(3)))
            shifted = f"array_fill({self.value(name[:-2])}, '{{1,2}}', '{{-1,3}}')"
            return f"ARRAY[{items}]::{name}" if self.r.random() < 0.8 else shifted
        form, inner = self.forms[name]
        if form in ("text", "enum"):
            return f"{literal(self.r.choice(LABELS if form == 'text' else self.labels))}::{name}"
        if form == "domain":
            return f"({self.value(inner)})::{name}"
        if form == "multirange":
            return f"{name}({self.value(inner, 0)}, {self.value(inner, 0)})"
        if form == "range":
            a, b = self.value(inner), self.value(inner)
            ends = self.r.choice([f"least({a}, {b}), greatest({a}, {b})", f"{a}, NULL"])
            return f"{name}({ends}, '{self.r.choice(['[)', '(]', '[]'])}')"
        return f"ROW({', '.join(map(self.value, inner.values()))})::{name}"

    def rename(self, place, label):
        before, self.labels[place] = self.labels[place], label
        return f"ALTER TYPE e RENAME VALUE {literal(before)} TO {literal(label)}"

    def change(self):
        name = self.r.choice([name for name, (form, _) in self.forms.items() if form.isupper()])
        (form, parts), choice = self.forms[name], self.r.randrange(5)
        word = "ATTRIBUTE" if form == "TYPE" else "COLUMN"
        free = [label for label in LABELS if label not in self.labels]
        i, j = self.r.sample(range(len(self.labels)), 2)
        if choice == 0:
            return self.rename(i, self.r.choice(free))
        if choice == 1:
            a, b = self.labels[i], self.labels[j]
            return "; ".join([self.rename(i, "spare"), self.rename(j, a), self.rename(i, b)])
        if choice == 2 and parts:
            parts.pop(part := self.r.choice(list(parts)))
            return f"ALTER {form} {name} DROP {word} {part}"
        parts[part := self.fresh()] = kind = self.pick(before=name)
        return f"ALTER {form} {name} ADD {word} {part} {kind}"


def test_random_changes_of_types(db, seed):
    types = Types(db, seed)
    columns = {f"c{i}": kind for i, kind in enumerate(name + end for name in types.forms for end in ("", "[]"))}
    db.source(f"CREATE TABLE t (id text PRIMARY KEY, {', '.join(f'{c} {kind}' for c, kind in columns.items())})")
    for step in range(30):
        column = types.r.choice(list(columns))
        statements = [f"INSERT INTO t VALUES ('{step}', {', '.join(map(types.value, columns.values()))})"]
        statements += [f"UPDATE t SET {column} = {types.value(columns[column])} WHERE id = '{step // 2}'"]
        statements = statements * (step % 3 < 2) + [types.change() for _ in range(types.r.randrange(3))]
        statements += [f"UPDATE t SET {column} = {types.value(columns[column])} WHERE id = '{step // 3}'"] * (step % 2)
        for text in ["; ".join(statements or ["SELECT"])] if step % 4 else statements:
            db.source(text)
        if step == 0:
            db.capture()
        if step == 15:
            db.changecat("prune", "--before=now", db.capture())
    db.source(types.change())
    assert folded(db)["t"] == printed(db, "t")
    assert folded(db, "--table=t") == {"t": printed(db, "t")}


@pytest.fixture
def nested(db):
    db.source(
        """CREATE TYPE mood AS ENUM ('low', 'high'); CREATE TYPE pair AS (m mood, note text);
           CREATE TABLE t (k pair PRIMARY KEY, m mood, v text);
           INSERT INTO t VALUES (('low', 'a b'), 'low', 'first'), (('high', 'a b'), 'high', 'second')"""
    )
    db.capture()
    return db


SWAP = """ALTER TYPE mood RENAME VALUE 'low' TO 'x'; ALTER TYPE mood RENAME VALUE 'high' TO 'low';
          ALTER TYPE mood RENAME VALUE 'x' TO 'high'"""


def test_keys_follow_their_types(nested):
    nested.source(SWAP)
    nested.source("UPDATE t SET v = 'changed' WHERE (k).m = 'low'")
    nested.source("ALTER TYPE pair ADD ATTRIBUTE n int, DROP ATTRIBUTE note")
    nested.source("DELETE FROM t WHERE (k).m = 'high'")
    assert folded(nested)["t"] == printed(nested, "t") == [("(low,)", "low", "changed")]


def test_a_key_that_changes_from_cidr_to_inet(db):
    db.source("CREATE TABLE t (k cidr PRIMARY KEY, v text)")
    db.source("INSERT INTO t VALUES ('10.0.0.1'), ('10.0.0.2'), ('::1'), ('2001:db8::/32')")
    db.capture()
    db.source("ALTER TABLE t ALTER k TYPE inet; DELETE FROM t WHERE k = '10.0.0.1'")
    db.source("UPDATE t SET v = 'changed' WHERE k <> '10.0.0.2'")
    assert folded(db)["t"] == sorted(db.source("SELECT concat(k), v FROM t"))


def test_undo_finds_a_row_across_changes_of_its_types(nested):
    nested.source(f"{SWAP}; ALTER TYPE pair ADD ATTRIBUTE n int")
    before = printed(nested, "t")
    xid = nested.commit("DELETE FROM t WHERE v = 'first'")
    nested.changecat("undo", "--xid", xid, "-o", nested.stream, nested.capture())
    nested.changecat("apply", "-dsource", nested.stream)
    assert printed(nested, "t") == before


def test_a_writer_that_was_open_during_the_change(nested):
    writer = nested.pg.connect("source").cursor()
    writer.execute("BEGIN; INSERT INTO t VALUES ((NULL, 'open'), 'low', 'third')")
    writer.execute("UPDATE t SET v = 'open' WHERE v = 'first'")
    nested.source(f"{SWAP}; ALTER TYPE pair ADD ATTRIBUTE n int, DROP ATTRIBUTE note")
    writer.execute("COMMIT")
    writer.connection.close()
    assert folded(nested)["t"] == printed(nested, "t")


def test_a_value_of_an_added_column_follows_its_type(nested):
    nested.source(f"{SWAP}; ALTER TABLE t ADD p pair DEFAULT ('low', 'added')")
    nested.source(SWAP)
    assert folded(nested)["t"] == printed(nested, "t")
