"""Seeded random tables and histories, over all built-in types."""

import random
from collections import Counter

import psycopg2
from psycopg2 import errorcodes


def texts(r):
    alphabet = "ab cXYZ019,{}()[]\"'\\\n\t\r$%:;-é名\u2028😀\x01"
    length = r.choice([0, 1, 3, 8, 20])
    return r.choice(["NULL", "\\.", "\\N"]) if r.random() < 0.05 else "".join(r.choices(alphabet, k=length))


def long_text(r):
    if r.random() < 0.7:
        return texts(r)
    return r.choice([r.randbytes(3000).hex(), " ".join(r.choices(["some", "words", "again", "here"], k=4000))])


def integer(bits):
    return lambda r: r.choice(
        [0, -1, 2 ** (bits - 1) - 1, -(2 ** (bits - 1)), r.randrange(100), r.getrandbits(bits - 1)]
    )


def real(largest):
    def make(r):
        ordinary = r.uniform(-1, 1) * 10.0 ** r.randint(-largest, largest)
        return r.choice(["NaN", "Infinity", "-Infinity", "-0", round(r.uniform(0, 99), 2), ordinary, r.random()])

    return make


def numeric(r):
    digits = (
        f"{r.choice('+-')}{r.getrandbits(r.randint(1, 70))}.{'0' * r.randrange(4)}{r.getrandbits(r.randint(1, 40))}"
    )
    return r.choice(["NaN", "Infinity", "-Infinity", "0.00", "1e25", "1e-25", r.randrange(10000), digits, digits])


def day(r):
    return f"{r.choice([r.randint(1, 4700), 2000, 2027]):04}-{r.randint(1, 12):02}-{r.randint(1, 28):02}"


def clock(r):
    return f"{r.randrange(24):02}:{r.randrange(60):02}:{r.randrange(60):02}.{r.choice([0, 5, r.randrange(10**6)])}"


def moment(r):
    return r.choice(["infinity", "-infinity", f"{day(r)} {clock(r)} BC", *[f"{day(r)} {clock(r)}"] * 5])


def interval(r):
    return " ".join(f"{r.choice([0, 1, -1, r.randint(-999, 999)])} {unit}" for unit in ("mons", "days", "hours", "ms"))


def document(r, depth=0):
    if depth > 2 or r.random() < 0.4:
        return r.choice(["null", "true", "false", "1.50", "-1e30", '"a\\"b\\n\\u0001é"', f'"{r.getrandbits(40)}"', "0"])
    items = [document(r, depth + 1) for _ in range(r.choice([0, 1, 3, 3, 40 if depth == 2 else 2]))]
    return r.choice(
        [f"[{', '.join(items)}]", "{" + ",".join(f'"k{i * 7 % 11}": {v}' for i, v in enumerate(items)) + "}"]
    )


def quoted(value):
    return '"' + str(value).replace("\\", "\\\\").replace('"', '\\"') + '"'


def array(element):
    def make(r):
        def row(count):
            return "{" + ",".join("NULL" if r.random() < 0.2 else quoted(element(r)) for _ in range(count)) + "}"

        return r.choice(["{}", row(1), row(9), f"[0:1]={row(2)}", "{" + f"{row(2)},{row(2)}" + "}"])

    return make


def one_of(*values):
    return lambda r: r.choice(values)


def point(r):
    return f"({r.uniform(-9, 9)},{r.randrange(9)})"


TYPES = {
    "bool": one_of("t", "f"),
    "int2": integer(16),
    "int4": integer(32),
    "int8": integer(64),
    "float4": real(30),
    "float8": real(300),
    "numeric": numeric,
    "numeric(12,3)": lambda r: round(r.uniform(-1e6, 1e6), 3),
    "text": long_text,
    "varchar(30)": texts,
    "char(24)": texts,
    "bytea": lambda r: "\\x" + r.randbytes(r.choice([0, 2, 9, 3000])).hex(),
    "uuid": lambda r: r.randbytes(16).hex(),
    "date": lambda r: r.choice(["infinity", "-infinity", day(r), day(r) + " BC"]),
    "time": lambda r: r.choice(["24:00", clock(r)]),
    "timetz": lambda r: clock(r) + r.choice(["+05:30", "-11"]),
    "timestamp": moment,
    "timestamptz": moment,
    "timestamp(2)": moment,
    "interval": interval,
    "interval day to second(3)": interval,
    "json": document,
    "jsonb": document,
    "jsonpath": one_of("$.a[*] ? (@ > 1)", "strict $"),
    "money": lambda r: round(r.uniform(-999, 999), 2),
    "oid": lambda r: r.getrandbits(32),
    "name": texts,
    '"char"': one_of("a", "Z"),
    "bit(5)": lambda r: f"{r.getrandbits(5):05b}",
    "varbit": lambda r: f"{r.getrandbits(11):b}",
    "inet": one_of("10.1.2.3", "::1/64"),
    "cidr": one_of("10.0.0.0/8"),
    "macaddr": lambda r: r.randbytes(6).hex(),
    "macaddr8": lambda r: r.randbytes(8).hex(),
    "pg_lsn": lambda r: f"{r.getrandbits(32):X}/{r.getrandbits(32):X}",
    "tid": one_of("(1,2)"),
    "xid8": lambda r: r.getrandbits(60),
    "pg_snapshot": one_of("10:20:12,14"),
    "regtype": one_of("integer", "text[]"),
    "tsvector": one_of("a:1 'b c':2A", ""),
    "tsquery": one_of("a & !b", "x:*"),
    "xml": one_of("<a b='c'>d</a>", "text"),
    "point": point,
    "line": one_of("{1,-1,0.1}"),
    "lseg": lambda r: f"[{point(r)},{point(r)}]",
    "box": lambda r: f"{point(r)},{point(r)}",
    "path": lambda r: f"[{point(r)},{point(r)}]",
    "polygon": lambda r: f"({point(r)},{point(r)},{point(r)})",
    "circle": lambda r: f"<{point(r)},2.5>",
    "int4range": one_of("empty", "[1,5]", "(,3)", "(,)"),
    "numrange": one_of("[1.50,2e20)", "(0,)"),
    "daterange": lambda r: f"[{day(r)} BC,infinity]",
    "tstzrange": lambda r: f'["{day(r)} {clock(r)}",)',
    "int8multirange": one_of("{}", "{[1,3),[7,9)}"),
    "mood": one_of("low", "so, so", "high"),
}
for _name in (
    "int4",
    "int8",
    "text",
    "bool",
    "float8",
    "numeric",
    "bytea",
    "uuid",
    "timestamptz",
    "jsonb",
    "interval",
    "mood",
):
    TYPES[f"{_name}[]"] = array(texts if _name == "text" else TYPES[_name])
TYPES["box[]"] = one_of("{(1,1),(0,0);NULL}")

KEYS = {"int4": "{}", "int8": "{}", "numeric": "{}.0", "text": "'key {}'", "uuid": "md5('{}')::uuid"}
PRELUDE = "CREATE TYPE mood AS ENUM ('low', 'so, so', 'high');"
KEY_RANGE = 40


def literal(r, type_name):
    if r.random() < 0.1:
        return "NULL"
    return "'" + str(TYPES[type_name](r)).replace("'", "''") + "'"


class Table:
    """Its key is k, perhaps with `part`; `u` may be unique. Without a primary key it has REPLICA IDENTITY FULL."""

    def __init__(self, r, name):
        self.name = name
        self.key_type = r.choice(list(KEYS))
        self.kind = r.choice(["keyed", "keyed", "keyed", "full", "keyless", "two columns", "partitioned"])
        self.unique = self.kind in ("keyed", "full") and r.random() < 0.5
        self.columns = {f"c{i}": r.choice(list(TYPES)) for i in range(r.randint(1, 6))} | {"big": "text"}

    def create(self):
        columns = "".join(f", {name} {type_name}" for name, type_name in self.columns.items())
        key = {"keyless": "", "two columns": ", PRIMARY KEY (part, k)"}.get(self.kind, ", PRIMARY KEY (k)")
        sql = f"""CREATE TABLE {self.name} (k {self.key_type}, part int NOT NULL DEFAULT 1,
                  u int {"UNIQUE" if self.unique else ""}{columns}{key})"""
        if self.kind == "partitioned":
            sql += " PARTITION BY HASH (k)"
            for i in range(2):
                sql += (
                    f"; CREATE TABLE {self.name}_{i} PARTITION OF {self.name} FOR VALUES WITH (MODULUS "
                    f"2, REMAINDER {i})"
                )
        if self.kind in ("full", "keyless"):
            sql += f"; ALTER TABLE {self.name} REPLICA IDENTITY FULL"
        return sql + ";"

    def key(self, number):
        return KEYS[self.key_type].format(number)

    def some_keys(self, r):
        return ", ".join(self.key(r.randrange(KEY_RANGE)) for _ in range(r.choice([1, 1, 3, 12])))

    def insert(self, r):
        rows = [
            [self.key(r.randrange(KEY_RANGE)), str(r.randrange(300)), *(literal(r, t) for t in self.columns.values())]
            for _ in range(r.choice([1, 1, 2, 8, 60]))
        ]
        values = ", ".join(f"({', '.join(row)})" for row in rows)
        return (
            f"INSERT INTO {self.name} ({', '.join(['k', 'u', *self.columns])}) VALUES {values} ON CONFLICT DO NOTHING"
        )

    def update(self, r):
        column, type_name = r.choice([*self.columns.items(), ("part", "int2")])
        return f"UPDATE {self.name} SET {column} = {literal(r, type_name)} WHERE k IN ({self.some_keys(r)})"

    def move(self, r):
        return (
            f"UPDATE {self.name} SET k = {self.key(r.randrange(KEY_RANGE))} WHERE k = "
            f"{self.key(r.randrange(KEY_RANGE))}"
        )

    def swap_keys(self, r):
        a, b, spare = self.key(r.randrange(KEY_RANGE)), self.key(r.randrange(KEY_RANGE)), self.key(999)
        return ";".join(
            f"UPDATE {self.name} SET k = {to} WHERE k = {at}" for at, to in ((a, spare), (b, a), (spare, b))
        )

    def swap_unique(self, r):
        where = f"WHERE k IN ({self.some_keys(r)})"
        return f"UPDATE {self.name} SET u = -u - 1 {where}; UPDATE {self.name} SET u = (-u - 1) # 1 WHERE u < 0"

    def delete(self, r):
        return f"DELETE FROM {self.name} WHERE k IN ({self.some_keys(r)})"

    def truncate(self, r):
        return f"TRUNCATE {self.name}"

    def change(self, r):
        kinds = [self.insert, self.update, self.move, self.swap_keys, self.swap_unique, self.delete, self.truncate]
        return r.choices(kinds, [25, 30, 10, 8, 8, 12, 1])[0](r)


ROW_REFUSALS = {errorcodes.UNIQUE_VIOLATION, errorcodes.NOT_NULL_VIOLATION}
DDL_REFUSALS = {errorcodes.DUPLICATE_COLUMN, errorcodes.UNDEFINED_COLUMN, errorcodes.DUPLICATE_TABLE}


class History:
    """A statement that fails with an `expected` SQLSTATE is undone by a savepoint, which also happens on purpose.

    `done` counts the transactions that were committed, and their statements and rows.
    """

    def __init__(self, seed, with_ddl=False):
        self.r = random.Random(seed)
        self.with_ddl = with_ddl
        self.tables = [Table(self.r, f"t{i}") for i in range(4)]
        self.serial = 100
        self.done = Counter()
        self.expected = ROW_REFUSALS | (DDL_REFUSALS if with_ddl else set())

    def create(self):
        return PRELUDE + "".join(table.create() for table in self.tables)

    def fresh_name(self, letter):
        self.serial += 1
        return f"{letter}{self.serial}"

    def start_anew(self, connection):
        """Makes fresh tables, for when a lost connection has left it open which DDL was committed."""
        self.tables = [Table(self.r, self.fresh_name("t")) for _ in self.tables]
        connection.cursor().execute("".join(table.create() for table in self.tables))

    def alter_columns(self, t):
        r = self.r
        column, other = r.choice(list(t.columns)), r.choice(list(t.columns))
        new, type_name = r.choice([self.fresh_name("c"), "c0", "c1"]), r.choice(list(TYPES))
        alter = f"ALTER TABLE {t.name}"
        without = {name: kind for name, kind in t.columns.items() if name != column}
        swap = [(column, "spare"), (other, column), ("spare", other)]
        return r.choice(
            [
                (f"{alter} ADD {new} {type_name} DEFAULT {literal(r, type_name)}", t.columns | {new: type_name}),
                (f"{alter} ADD {new} float8 DEFAULT random()", t.columns | {new: "float8"}),
                (f"{alter} DROP {column}", without) if without else ("SELECT", t.columns),
                (f"{alter} DROP {column}, ADD {column} {type_name}", t.columns | {column: type_name}),
                (f"{alter} RENAME {column} TO {new}", without | {new: t.columns[column]}),
                (
                    ";".join(f"{alter} RENAME {a} TO {b}" for a, b in swap),
                    t.columns | {column: t.columns[other], other: t.columns[column]},
                ),
                (f"{alter} ALTER {column} DROP DEFAULT, ALTER {column} TYPE text", t.columns | {column: "text"}),
                (
                    f"{alter} ALTER {column} DROP DEFAULT, ALTER {column} TYPE int4 USING length({column}::text)",
                    t.columns | {column: "int4"},
                ),
                (f"{alter} ALTER u {r.choice(['SET', 'DROP'])} NOT NULL", t.columns),
                (f"{alter} REPLICA IDENTITY FULL", t.columns),
            ]
        )

    def ddl(self):
        """A statement, and what to note if it goes through."""
        r = self.r
        t, other = r.sample(self.tables, 2)
        choice = r.randrange(14)
        if choice == 0:
            name = self.fresh_name("t")
            return f"ALTER TABLE {t.name} RENAME TO {name}", lambda: setattr(t, "name", name)
        if choice == 1:
            a, b = t.name, other.name
            sql = f"ALTER TABLE {a} RENAME TO spare; ALTER TABLE {b} RENAME TO {a}; ALTER TABLE spare RENAME TO {b}"
            return sql, lambda: (setattr(t, "name", b), setattr(other, "name", a))
        if choice == 2:
            new = Table(r, r.choice([t.name, self.fresh_name("t")]))
            return f"DROP TABLE {t.name}; {new.create()}", lambda: self.tables.__setitem__(self.tables.index(t), new)
        if choice == 3:
            return f"ALTER TYPE mood ADD VALUE '{self.fresh_name('label ')}' BEFORE 'high'", lambda: None
        sql, columns = self.alter_columns(t)
        return sql, lambda: setattr(t, "columns", columns)

    def try_statement(self, cursor, work):
        is_ddl = self.with_ddl and self.r.random() < 0.2
        sql, note = self.ddl() if is_ddl else (self.r.choice(self.tables).change(self.r), lambda: None)
        cursor.execute("SAVEPOINT one")
        try:
            cursor.execute(sql)
            kept = self.r.random() > 0.05
        except psycopg2.DatabaseError as error:
            if error.pgcode not in self.expected:
                raise
            kept = False
        if kept:
            work.update({"ddl": 1} if is_ddl else {"statements": 1, "rows": max(cursor.rowcount, 0)})
        cursor.execute("RELEASE one" if kept else "ROLLBACK TO one")
        if kept:
            note()

    def play(self, connection, transactions):
        r = self.r
        with connection.cursor() as cursor:
            for _ in range(transactions):
                work = Counter(transactions=1)
                cursor.execute("BEGIN")
                for _ in range(r.choice([1, 1, 2, 6])):
                    self.try_statement(cursor, work)
                name = f"'{r.getrandbits(60)}'"
                for ending in (
                    [f"PREPARE TRANSACTION {name}", f"COMMIT PREPARED {name}"] if r.random() < 0.05 else ["COMMIT"]
                ):
                    cursor.execute(ending)
                self.done.update(work)
